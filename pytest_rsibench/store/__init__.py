"""A run's folder on disk: what it holds, and how it is created, resumed and cleaned up.

Jobs write results to it. The main process reads them, and manages the folder.
"""
