def initials(name):
    return "".join(f"{word[0].upper()}." for word in name.split())
