repo:
  namespace: jitstash
  api: v2.0
