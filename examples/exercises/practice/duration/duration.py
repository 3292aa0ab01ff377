def duration(seconds):
    pass
