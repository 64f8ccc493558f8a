- id: timing-contract-lint
  name: timing-contract lint
  description: Find timing bugs in Python source.
  entry: timing-contract lint
  language: python
  types: [python]
