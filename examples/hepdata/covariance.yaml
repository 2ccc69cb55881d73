independent_variables:
- header: {name: Missing energy, units: GeV}
  values:
  - {low: 200, high: 300}
  - {low: 200, high: 300}
  - {low: 200, high: 300}
  - {low: 300, high: 400}
  - {low: 300, high: 400}
  - {low: 400, high: 600}
- header: {name: Missing energy, units: GeV}
  values:
  - {low: 200, high: 300}
  - {low: 300, high: 400}
  - {low: 400, high: 600}
  - {low: 300, high: 400}
  - {low: 400, high: 600}
  - {low: 400, high: 600}
dependent_variables:
- header: {name: Covariance}
  values:
  - {value: 100}
  - {value: 22.5}
  - {value: 4.1}
  - {value: 25}
  - {value: 3.8}
  - {value: 4}
