triggers:
  - by the light of the moon
  # - another
