independent_variables:
- header: {name: Missing energy, units: GeV}
  values:
  - {low: 200, high: 300}
  - {low: 300, high: 400}
  - {low: 400, high: 600}
dependent_variables:
- header: {name: Data}
  values:
  - {value: 112}
  - {value: 33}
  - {value: 6}
- header: {name: Background}
  values:
  - {value: 104.2, errors: [{symerror: 6, label: stat}, {symerror: 7.7%, label: sys}]}
  - {value: 35.5, errors: [{symerror: 5}]}
  - {value: 7.1, errors: [{asymerror: {plus: 2.2, minus: -1.8}}]}
- header: {name: Signal}
  values:
  - {value: 4.0}
  - {value: 7.5}
  - {value: 6.2}
