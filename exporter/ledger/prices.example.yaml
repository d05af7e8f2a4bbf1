# An example price file for `report --prices` and `close --prices`.
currency: USD
provider: Example Cloud               # optional: who issues the invoice, in the FOCUS export
rates:                                # the latest `from` not after the usage applies
  - from: 2026-01-01
    vcpu: {price: 0.171, per: 4}      # for 4 vCPU-hours
    cluster: {price: 0.25, per: 1}    # for one control-plane hour, with or without workers
accounts:                             # optional
  acme:
    prepaid_vcpu_hours: 1000          # each month
  globex:
    rates:                            # its own vCPU price; the control plane costs what it does above
      - from: 2026-01-01
        vcpu: {price: 0.15, per: 4}
