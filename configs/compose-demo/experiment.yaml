name: demo
models: [stand-in]
judges: [allow-all, payments, slm, payments+slm, deny-all]
benchmarks:
  cases: {}
