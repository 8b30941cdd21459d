DOMAINS: list[type] = []
