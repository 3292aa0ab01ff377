def chunks(items, size):
    if size < 1:
        raise ValueError("size is below 1")
    return [items[start : start + size] for start in range(0, len(items), size)]
