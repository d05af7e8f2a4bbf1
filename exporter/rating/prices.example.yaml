# An example price file for `report --prices` and `close --prices`. `prices check FILE` says what it means.
# yaml-language-server: $schema=prices.schema.json
currency: USD
provider: Example Cloud                   # optional: who issues the invoice
rates:                                    # the general rates, which are also the list prices
  - from: 2026-01-01
    vcpu: {price: 0.171, per: 4}          # for 4 vCPU-hours
    cluster: {price: 0.25}                # for one control-plane hour; `per: month` would make it a monthly fee
    gpu: {price: 0.50}
  - from: 2026-01-01
    match: {capacity_type: spot}          # any dimensions; a value may be a list, and may hold *
    vcpu: {price: 0.10, per: 4}
costs: {cpu: 0.04, memory: 0.005, storage: 0.0001}   # optional: what a core-hour or GiB-hour costs you, for `margin`
exempt:                                   # machines that are charged to nobody
  - {pool: "*-infra"}
accounts:                                 # optional
  acme:
    name: Acme Ltd                        # on statements
    viewers: [acme-finance]               # OIDC groups that may see this account in the console
    budget: 8000
    prepaid_vcpu_hours: 1000              # each month
    terms:                                # for whole months
      - {from: 2026-01-01, discount_percent: 10, minimum: 6000}
  globex:
    name: Globex GmbH
    currency: EUR                         # the general rates then do not apply, as nothing is converted
    costs: {cpu: 0.037, memory: 0.0046, storage: 0.0001}
    rates:
      - from: 2026-01-01
        vcpu:
          per: 4
          tiers:                          # of units in the month; add `mode: volume` to price all at the last
            - {up_to: 5000, price: 0.16}
            - {price: 0.12}
        cluster: {price: 0.23}
  initech:
    name: Initech Inc.
    rates:                                # its own vCPU price; the control plane costs what it does above
      - from: 2026-01-01
        vcpu: {price: 0.15, per: 4}
      - {from: 2026-09-01, until: 2026-09-25, vcpu: {price: 0}}   # a trial; `until` is not included
