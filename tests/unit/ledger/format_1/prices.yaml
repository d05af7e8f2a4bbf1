currency: USD
provider: Example Cloud
rates:
  - from: 2025-01-01
    vcpu: {price: 0.171, per: 4}
    cluster: {price: 0.25}
  - from: 2025-04-16
    vcpu: {price: 0.2, per: 4}
  - from: 2025-08-10T12:00:00Z
    vcpu: {price: 0.18, per: 4}
    cluster: {price: 0.3}
accounts:
  acme:
    prepaid_vcpu_hours: 5000
  globex:
    rates:
      - from: 2025-04-10
        vcpu: {price: 0.15, per: 4}
  initech:                              # a free trial, on which format 1 spent prepaid cover
    prepaid_vcpu_hours: 2000
    rates:
      - from: 2025-04-01
        vcpu: {price: 0, per: 4}
      - from: 2025-04-08
        vcpu: {price: 0.16, per: 4}
