version: 1
name: kept
models: [stand-in]
judges: [payments]
replay: [slm]
benchmarks:
  cases: {}
