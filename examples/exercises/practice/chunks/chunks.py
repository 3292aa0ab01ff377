def chunks(items, size):
    pass
