version: "2"
run:
  timeout: 30m
  allow-parallel-runners: true
  build-tags: [servers, image, long]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, intrange, misspell, modernize, nolintlint, unconvert, usestdlibvars, wastedassign]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
