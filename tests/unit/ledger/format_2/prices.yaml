currency: USD
provider: Example Cloud
rates:
  - from: 2025-01-01
    vcpu: {price: 1}
  - from: 2025-01-01
    match: {capacity_type: spot}
    vcpu: {price: 0.5}
exempt:
  - {pool: "*-infra"}
costs: {cpu: 0.04, memory: 0.005, storage: 0.0001}
