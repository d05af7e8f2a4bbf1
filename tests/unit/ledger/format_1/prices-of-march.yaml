currency: USD
rates:
  - from: 2025-01-01
    vcpu: {price: 0.171, per: 4}
accounts:
  acme:
    prepaid_vcpu_hours: 1000
    rates:                              # no other rate names this meter
      - from: 2025-01-01
        cluster: {price: 0.25}
