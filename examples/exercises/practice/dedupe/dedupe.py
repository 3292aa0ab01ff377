def dedupe(items):
    pass
