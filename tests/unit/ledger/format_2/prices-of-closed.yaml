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
accounts:
  tiers: &tiered
    rates:                              # format 2 began the count anew with each issue
      - {from: 2025-01-01, vcpu: {tiers: [{up_to: 2000, price: 2}, {price: 1}]}}
      - {from: 2025-09-16, vcpu: {tiers: [{up_to: 2000, price: 2}, {price: 1}]}}
  tiers-and-import: *tiered
  cased:
    rates:                              # in format 2 none of these fitted a machine, and today two are refused
      - {from: 2025-01-01, match: {platform: aws, capacity_type: spot}, vcpu: {price: 0.25}}
      - {from: 2025-01-01, match: {arch: x86}, vcpu: {price: 0.1}}
      - {from: 2025-01-01, match: {instance_type: "m5.large,m5.xlarge"}, vcpu: {price: 0.2}}
  terms:
    prepaid_vcpu_hours: 880
    terms: [{from: 2025-09-01, until: 2025-10-01, discount_percent: 10, minimum: 1700}]
