def triple(long n):
    return 3 * n
