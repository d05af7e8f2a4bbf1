-- Written by the release of format 1, through scripts/format_1/regenerate.py. Do not edit.
PRAGMA journal_mode=WAL;
BEGIN TRANSACTION;
CREATE TABLE amendments (
	id INTEGER NOT NULL, 
	cluster_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	start_at BIGINT NOT NULL, 
	end_at BIGINT, 
	vcpus INTEGER, 
	account TEXT, 
	reason TEXT NOT NULL, 
	made_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "amendments" VALUES(1,'left','ended',1744502400,NULL,NULL,NULL,'why',1745798400);
INSERT INTO "amendments" VALUES(2,'absent','ended',1743897600,1744156800,NULL,NULL,'why',1745798400);
INSERT INTO "amendments" VALUES(3,'typo','ended',1743552000,NULL,NULL,NULL,'why',1745107200);
INSERT INTO "amendments" VALUES(4,'declared','ended',1749340800,NULL,NULL,NULL,'why',1749427200);
INSERT INTO "amendments" VALUES(5,'steady','vcpus',1741737600,1741910400,40,NULL,'why',1751673600);
INSERT INTO "amendments" VALUES(6,'moved','account',1745107200,1745539200,NULL,'acme','why',1751673600);
INSERT INTO "amendments" VALUES(7,'typo','ended',1743552000,1743724800,NULL,NULL,'why',1751760000);
INSERT INTO "amendments" VALUES(8,'early','account',1743292800,1743465600,NULL,'globex','why',1751760000);
INSERT INTO "amendments" VALUES(9,'steady','vcpus',1741824000,1741996800,20,NULL,'why',1754784000);
INSERT INTO "amendments" VALUES(10,'moved','vcpus',1743552000,1743638400,0,NULL,'why',1754784000);
INSERT INTO "amendments" VALUES(11,'sampled','vcpus',1748736000,1748908800,100,NULL,'why',1754784000);
INSERT INTO "amendments" VALUES(12,'reborn','ended',1752105600,1752278400,NULL,NULL,'why',1754870400);
INSERT INTO "amendments" VALUES(13,'typo','account',1755216000,NULL,NULL,'globex','why',1754956800);
CREATE TABLE closed_reports (
	period TEXT NOT NULL, 
	format TEXT NOT NULL, 
	body TEXT NOT NULL, 
	checksum TEXT NOT NULL, 
	PRIMARY KEY (period, format), 
	FOREIGN KEY(period) REFERENCES closings (period)
);
INSERT INTO "closed_reports" VALUES('2025-03','table','2025-03: closed at 2025-04-02T00:00:00Z

Account   Cluster       vCPU-hours   Observed h   Estimated h   Incomplete h
────────────────────────────────────────────────────────────────────────────
acme      acme/cut        1,152.00         0.00        192.00           0.00
acme      acme/early        672.00        96.00         72.00         480.00
acme      acme/steady    10,160.00       742.00          2.00           0.00

Account   Item                Hours    Prepaid   Units   Unit price   Amount
────────────────────────────────────────────────────────────────────────────
acme      vCPU            11,984.00   1,000.00   2,746     0.171/4h   469.57
acme      control plane    1,584.00              1,584      0.25/1h   396.00
acme      total, USD                                                  865.57

Total: 865.57 USD

Closed with 1 exception: accepted
  acme/early, 2025-03-08T00:00:00Z to 2025-03-28T00:00:00Z: the bill is unknown, for longer than --max-gap or with no end yet
','039987014b4d8ee0b5491178e81ac3b46b50097ddfc87c6debda1511ebc6c0b2');
INSERT INTO "closed_reports" VALUES('2025-03','json','{
  "period": "2025-03",
  "status": "closed",
  "clusters": [
    {
      "id": "cut",
      "namespace": "acme",
      "name": "cut",
      "account": "acme",
      "vcpu_seconds": 4147200,
      "observed_seconds": 0,
      "estimated_seconds": 691200,
      "incomplete_seconds": 0,
      "cluster_seconds": 691200
    },
    {
      "id": "early",
      "namespace": "acme",
      "name": "early",
      "account": "acme",
      "vcpu_seconds": 2419200,
      "observed_seconds": 345600,
      "estimated_seconds": 259200,
      "incomplete_seconds": 1728000,
      "cluster_seconds": 2332800
    },
    {
      "id": "steady",
      "namespace": "acme",
      "name": "steady",
      "account": "acme",
      "vcpu_seconds": 36576000,
      "observed_seconds": 2671200,
      "estimated_seconds": 7200,
      "incomplete_seconds": 0,
      "cluster_seconds": 2678400
    }
  ],
  "accounts": [
    {
      "account": "acme",
      "currency": "USD",
      "total": "865.57",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-03",
          "meter": "vcpu",
          "start": "2025-03-01T00:00:00Z",
          "end": "2025-04-01T00:00:00Z",
          "seconds": 43142400,
          "prepaid_seconds": 3600000,
          "units": 2746,
          "per": "4",
          "price": "0.171",
          "amount": "469.57"
        },
        {
          "kind": "usage",
          "period": "2025-03",
          "meter": "cluster",
          "start": "2025-03-01T00:00:00Z",
          "end": "2025-04-01T00:00:00Z",
          "seconds": 5702400,
          "prepaid_seconds": 0,
          "units": 1584,
          "per": "1",
          "price": "0.25",
          "amount": "396.00"
        }
      ]
    }
  ],
  "exceptions": [
    {
      "kind": "incomplete",
      "subject": "acme/early",
      "id": "early",
      "start": "2025-03-08T00:00:00Z",
      "end": "2025-03-28T00:00:00Z",
      "detail": "the bill is unknown, for longer than --max-gap or with no end yet",
      "mend": [
        "hypershift-exporter import --prometheus URL --start 2025-03-08T00:00:00Z --end 2025-03-28T00:00:00Z",
        "hypershift-exporter ledger amend early --start 2025-03-08T00:00:00Z --end 2025-03-28T00:00:00Z --vcpus N --reason TEXT"
      ]
    }
  ],
  "max_gap_seconds": 21600,
  "prices": {
    "currency": "USD",
    "decimals": 2,
    "provider": "HyperShift",
    "rates": [
      {
        "meter": "vcpu",
        "since": 1735689600,
        "price": "0.171",
        "per": "4"
      }
    ],
    "accounts": {
      "acme": {
        "prepaid_vcpu_hours": "1000",
        "rates": [
          {
            "meter": "cluster",
            "since": 1735689600,
            "price": "0.25",
            "per": "1"
          }
        ]
      }
    }
  },
  "closed_at": "2025-04-02T00:00:00Z",
  "accepted_gaps": "accepted"
}
','9c78e24b3d45f63f7cfcf4bb61c84f317481b2c98a7be2f9657a3ad08c39aeb5');
INSERT INTO "closed_reports" VALUES('2025-03','csv','period,status,kind,account,id,namespace,name,vcpu_seconds,observed_seconds,estimated_seconds,incomplete_seconds,cluster_seconds,meter,start,end,seconds,prepaid_seconds,units,per,price,amount,currency
2025-03,closed,cluster,acme,cut,acme,cut,4147200,0,691200,0,691200,,,,,,,,,,
2025-03,closed,cluster,acme,early,acme,early,2419200,345600,259200,1728000,2332800,,,,,,,,,,
2025-03,closed,cluster,acme,steady,acme,steady,36576000,2671200,7200,0,2678400,,,,,,,,,,
2025-03,closed,usage,acme,,,,,,,,,vcpu,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,43142400,3600000,2746,4,0.171,469.57,USD
2025-03,closed,usage,acme,,,,,,,,,cluster,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,5702400,0,1584,1,0.25,396.00,USD
','c39270d02a3ff9f11745f645f4770d6683c5c694d3dcfad7e7810bd44ec4e1b9');
INSERT INTO "closed_reports" VALUES('2025-03','focus','BillingAccountId,BillingAccountName,BillingCurrency,BillingPeriodStart,BillingPeriodEnd,InvoiceId,InvoiceIssuerName,ProviderName,PublisherName,ChargeCategory,ChargeClass,ChargeDescription,ChargeFrequency,ChargePeriodStart,ChargePeriodEnd,ServiceCategory,ServiceSubcategory,ServiceName,SkuId,SkuMeter,SkuPriceId,ConsumedQuantity,ConsumedUnit,PricingCategory,PricingQuantity,PricingUnit,ListUnitPrice,ListCost,ContractedUnitPrice,ContractedCost,EffectiveCost,BilledCost,PricingCurrency,PricingCurrencyListUnitPrice,PricingCurrencyContractedUnitPrice,PricingCurrencyEffectiveCost,SkuPriceDetails,CommitmentDiscountStatus,x_PrepaidQuantity
acme,acme,USD,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,2025-03/acme/USD,HyperShift,HyperShift,HyperShift,Usage,,Worker vCPUs,Usage-Based,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,11984.000000,Core-Hours,Standard,2746.0,4 Core Hours,0.171,469.566,0.171,469.566,469.57,469.57,USD,0.171,0.171,469.57,,,1000.000000
acme,acme,USD,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,2025-03/acme/USD,HyperShift,HyperShift,HyperShift,Usage,,Hosted control planes,Usage-Based,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,1584.000000,Hours,Standard,1584.0,Hours,0.25,396.00,0.25,396.00,396.00,396.00,USD,0.25,0.25,396.00,,,0.000000
','4a743259f024510dbe03f234ebfa657594f8ef4f5087db9708f3064717133f1e');
INSERT INTO "closed_reports" VALUES('2025-04','table','2025-04: closed at 2025-05-02T00:00:00Z

Account    Cluster            vCPU-hours   Observed h   Estimated h   Incomplete h
──────────────────────────────────────────────────────────────────────────────────
acme       acme/early             384.00        96.00          0.00           0.00
acme       acme/steady         10,736.00       670.00          2.00          48.00
globex     globex/absent        5,184.00       648.00          0.00           0.00
globex     globex/again         3,840.00       288.00          0.00         168.00
globex     globex/moved         7,392.00       720.00          0.00           0.00
globex     globex/reborn        2,304.00       576.00          0.00           0.00
hooli      hooli/lost           9,600.00       432.00         48.00           0.00
initech    initech/left           864.00       216.00          0.00          48.00
initech    initech/sampled     49,152.00       624.00         96.00           0.00
initech    initech/typo            96.00        24.00          0.00           0.00
umbrella   umbrella/phoenix       864.00       216.00          0.00           0.00

Account    Item                       Hours    Prepaid   Units   Unit price     Amount
──────────────────────────────────────────────────────────────────────────────────────
acme       vCPU from 2025-04-01    6,144.00   5,000.00     286     0.171/4h      48.91
acme       vCPU from 2025-04-16    4,976.00              1,244       0.2/4h     248.80
acme       control plane             816.00                816      0.25/1h     204.00
acme       total, USD                                                           501.71
globex     vCPU from 2025-04-01    4,512.00              1,128     0.171/4h     192.89
globex     vCPU from 2025-04-10   14,208.00              3,552      0.15/4h     532.80
globex     control plane           2,400.00              2,400      0.25/1h     600.00
globex     total, USD                                                         1,325.69
hooli      vCPU from 2025-04-01    6,240.00              1,560     0.171/4h     266.76
hooli      vCPU from 2025-04-16    3,360.00                840       0.2/4h     168.00
hooli      control plane             480.00                480      0.25/1h     120.00
hooli      total, USD                                                           554.76
initech    vCPU from 2025-04-01   18,144.00   2,000.00   4,036         0/4h       0.00
initech    vCPU from 2025-04-08   31,968.00              7,992      0.16/4h   1,278.72
initech    control plane           1,008.00              1,008      0.25/1h     252.00
initech    total, USD                                                         1,530.72
umbrella   vCPU                      864.00                216     0.171/4h      36.94
umbrella   control plane             216.00                216      0.25/1h      54.00
umbrella   total, USD                                                            90.94

Total: 4,003.82 USD

Closed with 5 exceptions: accepted
  acme/steady, 2025-04-20T00:00:00Z to 2025-04-22T00:00:00Z: the bill is unknown, for longer than --max-gap or with no end yet
  globex/again, 2025-04-05T00:00:00Z to 2025-04-12T00:00:00Z: the bill is unknown, for longer than --max-gap or with no end yet
  globex/moved, 2025-04-13T20:00:00Z to 2025-04-14T00:00:00Z: two unpaused HostedClusters held this ID, and only the one recorded first is billed
  initech/left, 2025-04-11T00:00:00Z to 2025-04-13T00:00:00Z: the bill is unknown, for longer than --max-gap or with no end yet
  initech/typo, 2025-04-02T00:00:00Z to 2025-04-20T00:00:00Z: amendment 3 ended it, so it is not billed, but it has been seen since
','4a7bc4a1045c5e36baf42b087f3d95016b6f4ae5b168f6f9be0a1e98ddf3d105');
INSERT INTO "closed_reports" VALUES('2025-04','json','{
  "period": "2025-04",
  "status": "closed",
  "clusters": [
    {
      "id": "early",
      "namespace": "acme",
      "name": "early",
      "account": "acme",
      "vcpu_seconds": 1382400,
      "observed_seconds": 345600,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 345600
    },
    {
      "id": "steady",
      "namespace": "acme",
      "name": "steady",
      "account": "acme",
      "vcpu_seconds": 38649600,
      "observed_seconds": 2412000,
      "estimated_seconds": 7200,
      "incomplete_seconds": 172800,
      "cluster_seconds": 2592000
    },
    {
      "id": "absent",
      "namespace": "globex",
      "name": "absent",
      "account": "globex",
      "vcpu_seconds": 18662400,
      "observed_seconds": 2332800,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2332800
    },
    {
      "id": "again",
      "namespace": "globex",
      "name": "again",
      "account": "globex",
      "vcpu_seconds": 13824000,
      "observed_seconds": 1036800,
      "estimated_seconds": 0,
      "incomplete_seconds": 604800,
      "cluster_seconds": 1641600
    },
    {
      "id": "moved",
      "namespace": "globex",
      "name": "moved",
      "account": "globex",
      "vcpu_seconds": 26611200,
      "observed_seconds": 2592000,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2592000
    },
    {
      "id": "reborn",
      "namespace": "globex",
      "name": "reborn",
      "account": "globex",
      "vcpu_seconds": 8294400,
      "observed_seconds": 2073600,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2073600
    },
    {
      "id": "lost",
      "namespace": "hooli",
      "name": "lost",
      "account": "hooli",
      "vcpu_seconds": 34560000,
      "observed_seconds": 1555200,
      "estimated_seconds": 172800,
      "incomplete_seconds": 0,
      "cluster_seconds": 1728000
    },
    {
      "id": "left",
      "namespace": "initech",
      "name": "left",
      "account": "initech",
      "vcpu_seconds": 3110400,
      "observed_seconds": 777600,
      "estimated_seconds": 0,
      "incomplete_seconds": 172800,
      "cluster_seconds": 950400
    },
    {
      "id": "sampled",
      "namespace": "initech",
      "name": "sampled",
      "account": "initech",
      "vcpu_seconds": 176947200,
      "observed_seconds": 2246400,
      "estimated_seconds": 345600,
      "incomplete_seconds": 0,
      "cluster_seconds": 2592000
    },
    {
      "id": "typo",
      "namespace": "initech",
      "name": "typo",
      "account": "initech",
      "vcpu_seconds": 345600,
      "observed_seconds": 86400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 86400
    },
    {
      "id": "phoenix",
      "namespace": "umbrella",
      "name": "phoenix",
      "account": "umbrella",
      "vcpu_seconds": 3110400,
      "observed_seconds": 777600,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 777600
    }
  ],
  "accounts": [
    {
      "account": "acme",
      "currency": "USD",
      "total": "501.71",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-04-16T00:00:00Z",
          "seconds": 22118400,
          "prepaid_seconds": 18000000,
          "units": 286,
          "per": "4",
          "price": "0.171",
          "amount": "48.91"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-16T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 17913600,
          "prepaid_seconds": 0,
          "units": 1244,
          "per": "4",
          "price": "0.2",
          "amount": "248.80"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 2937600,
          "prepaid_seconds": 0,
          "units": 816,
          "per": "1",
          "price": "0.25",
          "amount": "204.00"
        }
      ]
    },
    {
      "account": "globex",
      "currency": "USD",
      "total": "1325.69",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-04-10T00:00:00Z",
          "seconds": 16243200,
          "prepaid_seconds": 0,
          "units": 1128,
          "per": "4",
          "price": "0.171",
          "amount": "192.89"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-10T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 51148800,
          "prepaid_seconds": 0,
          "units": 3552,
          "per": "4",
          "price": "0.15",
          "amount": "532.80"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 8640000,
          "prepaid_seconds": 0,
          "units": 2400,
          "per": "1",
          "price": "0.25",
          "amount": "600.00"
        }
      ]
    },
    {
      "account": "hooli",
      "currency": "USD",
      "total": "554.76",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-04-16T00:00:00Z",
          "seconds": 22464000,
          "prepaid_seconds": 0,
          "units": 1560,
          "per": "4",
          "price": "0.171",
          "amount": "266.76"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-16T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 12096000,
          "prepaid_seconds": 0,
          "units": 840,
          "per": "4",
          "price": "0.2",
          "amount": "168.00"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 1728000,
          "prepaid_seconds": 0,
          "units": 480,
          "per": "1",
          "price": "0.25",
          "amount": "120.00"
        }
      ]
    },
    {
      "account": "initech",
      "currency": "USD",
      "total": "1530.72",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-04-08T00:00:00Z",
          "seconds": 65318400,
          "prepaid_seconds": 7200000,
          "units": 4036,
          "per": "4",
          "price": "0",
          "amount": "0.00"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-08T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 115084800,
          "prepaid_seconds": 0,
          "units": 7992,
          "per": "4",
          "price": "0.16",
          "amount": "1278.72"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 3628800,
          "prepaid_seconds": 0,
          "units": 1008,
          "per": "1",
          "price": "0.25",
          "amount": "252.00"
        }
      ]
    },
    {
      "account": "umbrella",
      "currency": "USD",
      "total": "90.94",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-04-16T00:00:00Z",
          "seconds": 3110400,
          "prepaid_seconds": 0,
          "units": 216,
          "per": "4",
          "price": "0.171",
          "amount": "36.94"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 777600,
          "prepaid_seconds": 0,
          "units": 216,
          "per": "1",
          "price": "0.25",
          "amount": "54.00"
        }
      ]
    }
  ],
  "exceptions": [
    {
      "kind": "incomplete",
      "subject": "acme/steady",
      "id": "steady",
      "start": "2025-04-20T00:00:00Z",
      "end": "2025-04-22T00:00:00Z",
      "detail": "the bill is unknown, for longer than --max-gap or with no end yet",
      "mend": [
        "hypershift-exporter import --prometheus URL --start 2025-04-20T00:00:00Z --end 2025-04-22T00:00:00Z",
        "hypershift-exporter ledger amend steady --start 2025-04-20T00:00:00Z --end 2025-04-22T00:00:00Z --vcpus N --reason TEXT"
      ]
    },
    {
      "kind": "incomplete",
      "subject": "globex/again",
      "id": "again",
      "start": "2025-04-05T00:00:00Z",
      "end": "2025-04-12T00:00:00Z",
      "detail": "the bill is unknown, for longer than --max-gap or with no end yet",
      "mend": [
        "hypershift-exporter import --prometheus URL --start 2025-04-05T00:00:00Z --end 2025-04-12T00:00:00Z",
        "hypershift-exporter ledger amend again --start 2025-04-05T00:00:00Z --end 2025-04-12T00:00:00Z --vcpus N --reason TEXT"
      ]
    },
    {
      "kind": "duplicate_id",
      "subject": "globex/moved",
      "id": "moved",
      "start": "2025-04-13T20:00:00Z",
      "end": "2025-04-14T00:00:00Z",
      "detail": "two unpaused HostedClusters held this ID, and only the one recorded first is billed",
      "mend": [
        "hypershift-exporter ledger amend moved --start 2025-04-13T20:00:00Z --end 2025-04-14T00:00:00Z --vcpus N --reason TEXT"
      ]
    },
    {
      "kind": "incomplete",
      "subject": "initech/left",
      "id": "left",
      "start": "2025-04-11T00:00:00Z",
      "end": "2025-04-13T00:00:00Z",
      "detail": "the bill is unknown, for longer than --max-gap or with no end yet",
      "mend": [
        "hypershift-exporter import --prometheus URL --start 2025-04-11T00:00:00Z --end 2025-04-13T00:00:00Z",
        "hypershift-exporter ledger amend left --start 2025-04-11T00:00:00Z --end 2025-04-13T00:00:00Z --vcpus N --reason TEXT"
      ]
    },
    {
      "kind": "seen_after_end",
      "subject": "initech/typo",
      "id": "typo",
      "start": "2025-04-02T00:00:00Z",
      "end": "2025-04-20T00:00:00Z",
      "detail": "amendment 3 ended it, so it is not billed, but it has been seen since",
      "mend": [
        "hypershift-exporter ledger amend typo --start 2025-04-02T00:00:00Z --end 2025-04-20T00:00:00Z --ended --reason TEXT",
        "hypershift-exporter ledger amend typo --start 2025-04-02T00:00:00Z --ended --reason TEXT"
      ]
    }
  ],
  "max_gap_seconds": 21600,
  "prices": {
    "currency": "USD",
    "decimals": 2,
    "provider": "Example Cloud",
    "rates": [
      {
        "meter": "vcpu",
        "since": 1735689600,
        "price": "0.171",
        "per": "4"
      },
      {
        "meter": "cluster",
        "since": 1735689600,
        "price": "0.25",
        "per": "1"
      },
      {
        "meter": "vcpu",
        "since": 1744761600,
        "price": "0.2",
        "per": "4"
      },
      {
        "meter": "vcpu",
        "since": 1754827200,
        "price": "0.18",
        "per": "4"
      },
      {
        "meter": "cluster",
        "since": 1754827200,
        "price": "0.3",
        "per": "1"
      }
    ],
    "accounts": {
      "acme": {
        "prepaid_vcpu_hours": "5000",
        "rates": []
      },
      "globex": {
        "prepaid_vcpu_hours": "0",
        "rates": [
          {
            "meter": "vcpu",
            "since": 1744243200,
            "price": "0.15",
            "per": "4"
          }
        ]
      },
      "initech": {
        "prepaid_vcpu_hours": "2000",
        "rates": [
          {
            "meter": "vcpu",
            "since": 1743465600,
            "price": "0",
            "per": "4"
          },
          {
            "meter": "vcpu",
            "since": 1744070400,
            "price": "0.16",
            "per": "4"
          }
        ]
      }
    }
  },
  "closed_at": "2025-05-02T00:00:00Z",
  "accepted_gaps": "accepted"
}
','8be6a45aa0243cdcaef77a873aa239ffb5cc32ad7fac24273635bfacb3381f5d');
INSERT INTO "closed_reports" VALUES('2025-04','csv','period,status,kind,account,id,namespace,name,vcpu_seconds,observed_seconds,estimated_seconds,incomplete_seconds,cluster_seconds,meter,start,end,seconds,prepaid_seconds,units,per,price,amount,currency
2025-04,closed,cluster,acme,early,acme,early,1382400,345600,0,0,345600,,,,,,,,,,
2025-04,closed,cluster,acme,steady,acme,steady,38649600,2412000,7200,172800,2592000,,,,,,,,,,
2025-04,closed,cluster,globex,absent,globex,absent,18662400,2332800,0,0,2332800,,,,,,,,,,
2025-04,closed,cluster,globex,again,globex,again,13824000,1036800,0,604800,1641600,,,,,,,,,,
2025-04,closed,cluster,globex,moved,globex,moved,26611200,2592000,0,0,2592000,,,,,,,,,,
2025-04,closed,cluster,globex,reborn,globex,reborn,8294400,2073600,0,0,2073600,,,,,,,,,,
2025-04,closed,cluster,hooli,lost,hooli,lost,34560000,1555200,172800,0,1728000,,,,,,,,,,
2025-04,closed,cluster,initech,left,initech,left,3110400,777600,0,172800,950400,,,,,,,,,,
2025-04,closed,cluster,initech,sampled,initech,sampled,176947200,2246400,345600,0,2592000,,,,,,,,,,
2025-04,closed,cluster,initech,typo,initech,typo,345600,86400,0,0,86400,,,,,,,,,,
2025-04,closed,cluster,umbrella,phoenix,umbrella,phoenix,3110400,777600,0,0,777600,,,,,,,,,,
2025-04,closed,usage,acme,,,,,,,,,vcpu,2025-04-01T00:00:00Z,2025-04-16T00:00:00Z,22118400,18000000,286,4,0.171,48.91,USD
2025-04,closed,usage,acme,,,,,,,,,vcpu,2025-04-16T00:00:00Z,2025-05-01T00:00:00Z,17913600,0,1244,4,0.2,248.80,USD
2025-04,closed,usage,acme,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2937600,0,816,1,0.25,204.00,USD
2025-04,closed,usage,globex,,,,,,,,,vcpu,2025-04-01T00:00:00Z,2025-04-10T00:00:00Z,16243200,0,1128,4,0.171,192.89,USD
2025-04,closed,usage,globex,,,,,,,,,vcpu,2025-04-10T00:00:00Z,2025-05-01T00:00:00Z,51148800,0,3552,4,0.15,532.80,USD
2025-04,closed,usage,globex,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,8640000,0,2400,1,0.25,600.00,USD
2025-04,closed,usage,hooli,,,,,,,,,vcpu,2025-04-01T00:00:00Z,2025-04-16T00:00:00Z,22464000,0,1560,4,0.171,266.76,USD
2025-04,closed,usage,hooli,,,,,,,,,vcpu,2025-04-16T00:00:00Z,2025-05-01T00:00:00Z,12096000,0,840,4,0.2,168.00,USD
2025-04,closed,usage,hooli,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,1728000,0,480,1,0.25,120.00,USD
2025-04,closed,usage,initech,,,,,,,,,vcpu,2025-04-01T00:00:00Z,2025-04-08T00:00:00Z,65318400,7200000,4036,4,0,0.00,USD
2025-04,closed,usage,initech,,,,,,,,,vcpu,2025-04-08T00:00:00Z,2025-05-01T00:00:00Z,115084800,0,7992,4,0.16,1278.72,USD
2025-04,closed,usage,initech,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,3628800,0,1008,1,0.25,252.00,USD
2025-04,closed,usage,umbrella,,,,,,,,,vcpu,2025-04-01T00:00:00Z,2025-04-16T00:00:00Z,3110400,0,216,4,0.171,36.94,USD
2025-04,closed,usage,umbrella,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,777600,0,216,1,0.25,54.00,USD
','61f66269fdbeb550087b55107e69eacbb1ab150374aab1660240c9fa845f0d07');
INSERT INTO "closed_reports" VALUES('2025-04','focus','BillingAccountId,BillingAccountName,BillingCurrency,BillingPeriodStart,BillingPeriodEnd,InvoiceId,InvoiceIssuerName,ProviderName,PublisherName,ChargeCategory,ChargeClass,ChargeDescription,ChargeFrequency,ChargePeriodStart,ChargePeriodEnd,ServiceCategory,ServiceSubcategory,ServiceName,SkuId,SkuMeter,SkuPriceId,ConsumedQuantity,ConsumedUnit,PricingCategory,PricingQuantity,PricingUnit,ListUnitPrice,ListCost,ContractedUnitPrice,ContractedCost,EffectiveCost,BilledCost,PricingCurrency,PricingCurrencyListUnitPrice,PricingCurrencyContractedUnitPrice,PricingCurrencyEffectiveCost,SkuPriceDetails,CommitmentDiscountStatus,x_PrepaidQuantity
acme,acme,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-01T00:00:00Z,2025-04-16T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,6144.000000,Core-Hours,Standard,286.0,4 Core Hours,0.171,48.906,0.171,48.906,48.91,48.91,USD,0.171,0.171,48.91,,,5000.000000
acme,acme,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-16T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.2-USD-per-4,4976.000000,Core-Hours,Standard,1244.0,4 Core Hours,0.2,248.8,0.2,248.8,248.80,248.80,USD,0.2,0.2,248.80,,,0.000000
acme,acme,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,816.000000,Hours,Standard,816.0,Hours,0.25,204.00,0.25,204.00,204.00,204.00,USD,0.25,0.25,204.00,,,0.000000
globex,globex,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-01T00:00:00Z,2025-04-10T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,4512.000000,Core-Hours,Standard,1128.0,4 Core Hours,0.171,192.888,0.171,192.888,192.89,192.89,USD,0.171,0.171,192.89,,,0.000000
globex,globex,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-10T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.15-USD-per-4,14208.000000,Core-Hours,Standard,3552.0,4 Core Hours,0.15,532.80,0.15,532.80,532.80,532.80,USD,0.15,0.15,532.80,,,0.000000
globex,globex,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,2400.000000,Hours,Standard,2400.0,Hours,0.25,600.00,0.25,600.00,600.00,600.00,USD,0.25,0.25,600.00,,,0.000000
hooli,hooli,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/hooli/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-01T00:00:00Z,2025-04-16T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,6240.000000,Core-Hours,Standard,1560.0,4 Core Hours,0.171,266.760,0.171,266.760,266.76,266.76,USD,0.171,0.171,266.76,,,0.000000
hooli,hooli,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/hooli/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-16T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.2-USD-per-4,3360.000000,Core-Hours,Standard,840.0,4 Core Hours,0.2,168.0,0.2,168.0,168.00,168.00,USD,0.2,0.2,168.00,,,0.000000
hooli,hooli,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/hooli/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,480.000000,Hours,Standard,480.0,Hours,0.25,120.00,0.25,120.00,120.00,120.00,USD,0.25,0.25,120.00,,,0.000000
initech,initech,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-01T00:00:00Z,2025-04-08T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0-USD-per-4,18144.000000,Core-Hours,Standard,4036.0,4 Core Hours,0.0,0.0,0.0,0.0,0.00,0.00,USD,0.0,0.0,0.00,,,2000.000000
initech,initech,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-08T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.16-USD-per-4,31968.000000,Core-Hours,Standard,7992.0,4 Core Hours,0.16,1278.72,0.16,1278.72,1278.72,1278.72,USD,0.16,0.16,1278.72,,,0.000000
initech,initech,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,1008.000000,Hours,Standard,1008.0,Hours,0.25,252.00,0.25,252.00,252.00,252.00,USD,0.25,0.25,252.00,,,0.000000
umbrella,umbrella,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/umbrella/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-04-01T00:00:00Z,2025-04-16T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,864.000000,Core-Hours,Standard,216.0,4 Core Hours,0.171,36.936,0.171,36.936,36.94,36.94,USD,0.171,0.171,36.94,,,0.000000
umbrella,umbrella,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/umbrella/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,216.000000,Hours,Standard,216.0,Hours,0.25,54.00,0.25,54.00,54.00,54.00,USD,0.25,0.25,54.00,,,0.000000
','c96d005a79462cc080be04657a9ec25a0e0327fd0ce6a81f16961ab5e58958a6');
INSERT INTO "closed_reports" VALUES('2025-06','table','2025-06: closed at 2025-07-02T00:00:00Z

Account   Cluster           vCPU-hours   Observed h   Estimated h   Incomplete h
────────────────────────────────────────────────────────────────────────────────
acme      acme/retained       2,160.00         0.00        216.00           0.00
acme      acme/steady         5,760.00       720.00          0.00           0.00
globex    globex/absent       3,648.00       480.00          0.00           0.00
globex    globex/declared     1,152.00       144.00          0.00           0.00
globex    globex/moved        1,152.00        96.00          0.00           0.00
globex    globex/reborn       2,880.00       720.00          0.00           0.00
initech   globex/moved        7,488.00       624.00          0.00           0.00
initech   initech/sampled    21,504.00       710.00         10.00           0.00

Account   Item                Hours    Prepaid   Units   Unit price     Amount
──────────────────────────────────────────────────────────────────────────────
acme      vCPU             7,920.00   5,000.00     730       0.2/4h     146.00
acme      control plane      936.00                936      0.25/1h     234.00
acme      total, USD                                                    380.00
globex    vCPU             8,832.00              2,208      0.15/4h     331.20
globex    control plane    1,416.00              1,416      0.25/1h     354.00
globex    total, USD                                                    685.20
initech   vCPU            28,992.00   2,000.00   6,748      0.16/4h   1,079.68
initech   control plane    1,344.00              1,344      0.25/1h     336.00
initech   total, USD                                                  1,415.68

Total: 2,480.88 USD

Closed with 2 exceptions: accepted
  globex/declared, 2025-06-08T00:00:00Z to 2025-06-09T00:00:00Z: amendment 4 ended it, so it is not billed, but it has been seen since
  initech/typo, 2025-04-02T00:00:00Z to 2025-04-20T00:00:00Z: amendment 3 ended it, so it is not billed, but it has been seen since
','c797af31187ea5ac16db66b4514202a854714794b137fe4ee713c0947f714a28');
INSERT INTO "closed_reports" VALUES('2025-06','json','{
  "period": "2025-06",
  "status": "closed",
  "clusters": [
    {
      "id": "retained",
      "namespace": "acme",
      "name": "retained",
      "account": "acme",
      "vcpu_seconds": 7776000,
      "observed_seconds": 0,
      "estimated_seconds": 777600,
      "incomplete_seconds": 0,
      "cluster_seconds": 777600
    },
    {
      "id": "steady",
      "namespace": "acme",
      "name": "steady",
      "account": "acme",
      "vcpu_seconds": 20736000,
      "observed_seconds": 2592000,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2592000
    },
    {
      "id": "absent",
      "namespace": "globex",
      "name": "absent",
      "account": "globex",
      "vcpu_seconds": 13132800,
      "observed_seconds": 1728000,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 1641600
    },
    {
      "id": "declared",
      "namespace": "globex",
      "name": "declared",
      "account": "globex",
      "vcpu_seconds": 4147200,
      "observed_seconds": 518400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 518400
    },
    {
      "id": "moved",
      "namespace": "globex",
      "name": "moved",
      "account": "globex",
      "vcpu_seconds": 4147200,
      "observed_seconds": 345600,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 345600
    },
    {
      "id": "reborn",
      "namespace": "globex",
      "name": "reborn",
      "account": "globex",
      "vcpu_seconds": 10368000,
      "observed_seconds": 2592000,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2592000
    },
    {
      "id": "moved",
      "namespace": "globex",
      "name": "moved",
      "account": "initech",
      "vcpu_seconds": 26956800,
      "observed_seconds": 2246400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2246400
    },
    {
      "id": "sampled",
      "namespace": "initech",
      "name": "sampled",
      "account": "initech",
      "vcpu_seconds": 77414400,
      "observed_seconds": 2556000,
      "estimated_seconds": 36000,
      "incomplete_seconds": 0,
      "cluster_seconds": 2592000
    }
  ],
  "accounts": [
    {
      "account": "acme",
      "currency": "USD",
      "total": "380.00",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-06",
          "meter": "vcpu",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 28512000,
          "prepaid_seconds": 18000000,
          "units": 730,
          "per": "4",
          "price": "0.2",
          "amount": "146.00"
        },
        {
          "kind": "usage",
          "period": "2025-06",
          "meter": "cluster",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 3369600,
          "prepaid_seconds": 0,
          "units": 936,
          "per": "1",
          "price": "0.25",
          "amount": "234.00"
        }
      ]
    },
    {
      "account": "globex",
      "currency": "USD",
      "total": "685.20",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-06",
          "meter": "vcpu",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 31795200,
          "prepaid_seconds": 0,
          "units": 2208,
          "per": "4",
          "price": "0.15",
          "amount": "331.20"
        },
        {
          "kind": "usage",
          "period": "2025-06",
          "meter": "cluster",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 5097600,
          "prepaid_seconds": 0,
          "units": 1416,
          "per": "1",
          "price": "0.25",
          "amount": "354.00"
        }
      ]
    },
    {
      "account": "initech",
      "currency": "USD",
      "total": "1415.68",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-06",
          "meter": "vcpu",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 104371200,
          "prepaid_seconds": 7200000,
          "units": 6748,
          "per": "4",
          "price": "0.16",
          "amount": "1079.68"
        },
        {
          "kind": "usage",
          "period": "2025-06",
          "meter": "cluster",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 4838400,
          "prepaid_seconds": 0,
          "units": 1344,
          "per": "1",
          "price": "0.25",
          "amount": "336.00"
        }
      ]
    }
  ],
  "exceptions": [
    {
      "kind": "seen_after_end",
      "subject": "globex/declared",
      "id": "declared",
      "start": "2025-06-08T00:00:00Z",
      "end": "2025-06-09T00:00:00Z",
      "detail": "amendment 4 ended it, so it is not billed, but it has been seen since",
      "mend": [
        "hypershift-exporter ledger amend declared --start 2025-06-08T00:00:00Z --end 2025-06-09T00:00:00Z --ended --reason TEXT",
        "hypershift-exporter ledger amend declared --start 2025-06-08T00:00:00Z --ended --reason TEXT"
      ]
    },
    {
      "kind": "seen_after_end",
      "subject": "initech/typo",
      "id": "typo",
      "start": "2025-04-02T00:00:00Z",
      "end": "2025-04-20T00:00:00Z",
      "detail": "amendment 3 ended it, so it is not billed, but it has been seen since",
      "mend": [
        "hypershift-exporter ledger amend typo --start 2025-04-02T00:00:00Z --end 2025-04-20T00:00:00Z --ended --reason TEXT",
        "hypershift-exporter ledger amend typo --start 2025-04-02T00:00:00Z --ended --reason TEXT"
      ]
    }
  ],
  "max_gap_seconds": 43200,
  "prices": {
    "currency": "USD",
    "decimals": 2,
    "provider": "Example Cloud",
    "rates": [
      {
        "meter": "vcpu",
        "since": 1735689600,
        "price": "0.171",
        "per": "4"
      },
      {
        "meter": "cluster",
        "since": 1735689600,
        "price": "0.25",
        "per": "1"
      },
      {
        "meter": "vcpu",
        "since": 1744761600,
        "price": "0.2",
        "per": "4"
      },
      {
        "meter": "vcpu",
        "since": 1754827200,
        "price": "0.18",
        "per": "4"
      },
      {
        "meter": "cluster",
        "since": 1754827200,
        "price": "0.3",
        "per": "1"
      }
    ],
    "accounts": {
      "acme": {
        "prepaid_vcpu_hours": "5000",
        "rates": []
      },
      "globex": {
        "prepaid_vcpu_hours": "0",
        "rates": [
          {
            "meter": "vcpu",
            "since": 1744243200,
            "price": "0.15",
            "per": "4"
          }
        ]
      },
      "initech": {
        "prepaid_vcpu_hours": "2000",
        "rates": [
          {
            "meter": "vcpu",
            "since": 1743465600,
            "price": "0",
            "per": "4"
          },
          {
            "meter": "vcpu",
            "since": 1744070400,
            "price": "0.16",
            "per": "4"
          }
        ]
      }
    }
  },
  "closed_at": "2025-07-02T00:00:00Z",
  "accepted_gaps": "accepted"
}
','db972908d9495b01e6ff725f2e08d716b1a89294ba599aaf1230191233a71738');
INSERT INTO "closed_reports" VALUES('2025-06','csv','period,status,kind,account,id,namespace,name,vcpu_seconds,observed_seconds,estimated_seconds,incomplete_seconds,cluster_seconds,meter,start,end,seconds,prepaid_seconds,units,per,price,amount,currency
2025-06,closed,cluster,acme,retained,acme,retained,7776000,0,777600,0,777600,,,,,,,,,,
2025-06,closed,cluster,acme,steady,acme,steady,20736000,2592000,0,0,2592000,,,,,,,,,,
2025-06,closed,cluster,globex,absent,globex,absent,13132800,1728000,0,0,1641600,,,,,,,,,,
2025-06,closed,cluster,globex,declared,globex,declared,4147200,518400,0,0,518400,,,,,,,,,,
2025-06,closed,cluster,globex,moved,globex,moved,4147200,345600,0,0,345600,,,,,,,,,,
2025-06,closed,cluster,globex,reborn,globex,reborn,10368000,2592000,0,0,2592000,,,,,,,,,,
2025-06,closed,cluster,initech,moved,globex,moved,26956800,2246400,0,0,2246400,,,,,,,,,,
2025-06,closed,cluster,initech,sampled,initech,sampled,77414400,2556000,36000,0,2592000,,,,,,,,,,
2025-06,closed,usage,acme,,,,,,,,,vcpu,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,28512000,18000000,730,4,0.2,146.00,USD
2025-06,closed,usage,acme,,,,,,,,,cluster,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,3369600,0,936,1,0.25,234.00,USD
2025-06,closed,usage,globex,,,,,,,,,vcpu,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,31795200,0,2208,4,0.15,331.20,USD
2025-06,closed,usage,globex,,,,,,,,,cluster,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,5097600,0,1416,1,0.25,354.00,USD
2025-06,closed,usage,initech,,,,,,,,,vcpu,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,104371200,7200000,6748,4,0.16,1079.68,USD
2025-06,closed,usage,initech,,,,,,,,,cluster,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,4838400,0,1344,1,0.25,336.00,USD
','4a40127fa7da102f619497b1ba095f1ef8cee1345d79fe1aaffd564d744c7e5d');
INSERT INTO "closed_reports" VALUES('2025-06','focus','BillingAccountId,BillingAccountName,BillingCurrency,BillingPeriodStart,BillingPeriodEnd,InvoiceId,InvoiceIssuerName,ProviderName,PublisherName,ChargeCategory,ChargeClass,ChargeDescription,ChargeFrequency,ChargePeriodStart,ChargePeriodEnd,ServiceCategory,ServiceSubcategory,ServiceName,SkuId,SkuMeter,SkuPriceId,ConsumedQuantity,ConsumedUnit,PricingCategory,PricingQuantity,PricingUnit,ListUnitPrice,ListCost,ContractedUnitPrice,ContractedCost,EffectiveCost,BilledCost,PricingCurrency,PricingCurrencyListUnitPrice,PricingCurrencyContractedUnitPrice,PricingCurrencyEffectiveCost,SkuPriceDetails,CommitmentDiscountStatus,x_PrepaidQuantity
acme,acme,USD,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,2025-06/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.2-USD-per-4,7920.000000,Core-Hours,Standard,730.0,4 Core Hours,0.2,146.0,0.2,146.0,146.00,146.00,USD,0.2,0.2,146.00,,,5000.000000
acme,acme,USD,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,2025-06/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,936.000000,Hours,Standard,936.0,Hours,0.25,234.00,0.25,234.00,234.00,234.00,USD,0.25,0.25,234.00,,,0.000000
globex,globex,USD,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,2025-06/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.15-USD-per-4,8832.000000,Core-Hours,Standard,2208.0,4 Core Hours,0.15,331.20,0.15,331.20,331.20,331.20,USD,0.15,0.15,331.20,,,0.000000
globex,globex,USD,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,2025-06/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,1416.000000,Hours,Standard,1416.0,Hours,0.25,354.00,0.25,354.00,354.00,354.00,USD,0.25,0.25,354.00,,,0.000000
initech,initech,USD,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,2025-06/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.16-USD-per-4,28992.000000,Core-Hours,Standard,6748.0,4 Core Hours,0.16,1079.68,0.16,1079.68,1079.68,1079.68,USD,0.16,0.16,1079.68,,,2000.000000
initech,initech,USD,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,2025-06/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,1344.000000,Hours,Standard,1344.0,Hours,0.25,336.00,0.25,336.00,336.00,336.00,USD,0.25,0.25,336.00,,,0.000000
','e4127fb4825a235ce22a03472b0ede5bdeaeb0dc99a9516df0654d37e7fe79d5');
INSERT INTO "closed_reports" VALUES('2025-07','table','2025-07: closed at 2025-08-03T00:00:00Z

Account   Cluster           vCPU-hours   Observed h   Estimated h   Incomplete h
────────────────────────────────────────────────────────────────────────────────
acme      acme/steady         5,952.00       744.00          0.00           0.00
globex    globex/reborn       2,976.00       744.00          0.00           0.00
initech   globex/moved        8,928.00       744.00          0.00           0.00
initech   initech/sampled    17,856.00       744.00          0.00           0.00
initech   initech/typo        2,976.00       744.00          0.00           0.00

Account   Item                                              Hours    Prepaid   Units   Unit price     Amount
────────────────────────────────────────────────────────────────────────────────────────────────────────────
acme      vCPU                                           5,952.00   5,000.00     238       0.2/4h      47.60
acme      control plane                                    744.00                744      0.25/1h     186.00
acme      vCPU, correction of 2025-03                      960.00                240     0.171/4h      41.04
acme      control plane, correction of 2025-03             -48.00                -48      0.25/1h     -12.00
acme      vCPU, correction of 2025-04                    1,776.00                444       0.2/4h      88.80
acme      control plane, correction of 2025-04             120.00                120      0.25/1h      30.00
acme      total, USD                                                                                  381.44
globex    vCPU                                           2,976.00                744      0.15/4h     111.60
globex    control plane                                    744.00                744      0.25/1h     186.00
globex    vCPU, correction of 2025-03                      192.00                 48     0.171/4h       8.21
globex    vCPU, correction of 2025-04                   -1,440.00               -360      0.15/4h     -54.00
globex    control plane, correction of 2025-04              24.00                 24      0.25/1h       6.00
globex    total, USD                                                                                  257.81
initech   vCPU                                          29,760.00   2,000.00   6,940      0.16/4h   1,110.40
initech   control plane                                  2,232.00              2,232      0.25/1h     558.00
initech   vCPU from 2025-04-01, correction of 2025-04      384.00                 96         0/4h       0.00
initech   vCPU from 2025-04-08, correction of 2025-04    2,208.00                552      0.16/4h      88.32
initech   control plane, correction of 2025-04             648.00                648      0.25/1h     162.00
initech   vCPU, correction of 2025-06                    2,880.00                720      0.16/4h     115.20
initech   control plane, correction of 2025-06             720.00                720      0.25/1h     180.00
initech   total, USD                                                                                2,213.92

Total: 2,853.17 USD

Closed with 2 exceptions: accepted
  account globex, 2025-03-01T00:00:00Z to 2025-04-01T00:00:00Z: late usage is not charged: 2025-03 was closed without a cluster rate for it
  globex/declared, 2025-06-08T00:00:00Z to 2025-06-09T00:00:00Z: amendment 4 ended it, so it is not billed, but it has been seen since
','6e9b703936d069e69b2f76a5d3f798214a6d61fd6d4bfc002df3bc75a6ffad38');
INSERT INTO "closed_reports" VALUES('2025-07','json','{
  "period": "2025-07",
  "status": "closed",
  "clusters": [
    {
      "id": "steady",
      "namespace": "acme",
      "name": "steady",
      "account": "acme",
      "vcpu_seconds": 21427200,
      "observed_seconds": 2678400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2678400
    },
    {
      "id": "reborn",
      "namespace": "globex",
      "name": "reborn",
      "account": "globex",
      "vcpu_seconds": 10713600,
      "observed_seconds": 2678400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2678400
    },
    {
      "id": "moved",
      "namespace": "globex",
      "name": "moved",
      "account": "initech",
      "vcpu_seconds": 32140800,
      "observed_seconds": 2678400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2678400
    },
    {
      "id": "sampled",
      "namespace": "initech",
      "name": "sampled",
      "account": "initech",
      "vcpu_seconds": 64281600,
      "observed_seconds": 2678400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2678400
    },
    {
      "id": "typo",
      "namespace": "initech",
      "name": "typo",
      "account": "initech",
      "vcpu_seconds": 10713600,
      "observed_seconds": 2678400,
      "estimated_seconds": 0,
      "incomplete_seconds": 0,
      "cluster_seconds": 2678400
    }
  ],
  "accounts": [
    {
      "account": "acme",
      "currency": "USD",
      "total": "381.44",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-07",
          "meter": "vcpu",
          "start": "2025-07-01T00:00:00Z",
          "end": "2025-08-01T00:00:00Z",
          "seconds": 21427200,
          "prepaid_seconds": 18000000,
          "units": 238,
          "per": "4",
          "price": "0.2",
          "amount": "47.60"
        },
        {
          "kind": "usage",
          "period": "2025-07",
          "meter": "cluster",
          "start": "2025-07-01T00:00:00Z",
          "end": "2025-08-01T00:00:00Z",
          "seconds": 2678400,
          "prepaid_seconds": 0,
          "units": 744,
          "per": "1",
          "price": "0.25",
          "amount": "186.00"
        },
        {
          "kind": "correction",
          "period": "2025-03",
          "meter": "vcpu",
          "start": "2025-03-01T00:00:00Z",
          "end": "2025-04-01T00:00:00Z",
          "seconds": 3456000,
          "prepaid_seconds": 0,
          "units": 240,
          "per": "4",
          "price": "0.171",
          "amount": "41.04"
        },
        {
          "kind": "correction",
          "period": "2025-03",
          "meter": "cluster",
          "start": "2025-03-01T00:00:00Z",
          "end": "2025-04-01T00:00:00Z",
          "seconds": -172800,
          "prepaid_seconds": 0,
          "units": -48,
          "per": "1",
          "price": "0.25",
          "amount": "-12.00"
        },
        {
          "kind": "correction",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-16T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 6393600,
          "prepaid_seconds": 0,
          "units": 444,
          "per": "4",
          "price": "0.2",
          "amount": "88.80"
        },
        {
          "kind": "correction",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 432000,
          "prepaid_seconds": 0,
          "units": 120,
          "per": "1",
          "price": "0.25",
          "amount": "30.00"
        }
      ]
    },
    {
      "account": "globex",
      "currency": "USD",
      "total": "257.81",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-07",
          "meter": "vcpu",
          "start": "2025-07-01T00:00:00Z",
          "end": "2025-08-01T00:00:00Z",
          "seconds": 10713600,
          "prepaid_seconds": 0,
          "units": 744,
          "per": "4",
          "price": "0.15",
          "amount": "111.60"
        },
        {
          "kind": "usage",
          "period": "2025-07",
          "meter": "cluster",
          "start": "2025-07-01T00:00:00Z",
          "end": "2025-08-01T00:00:00Z",
          "seconds": 2678400,
          "prepaid_seconds": 0,
          "units": 744,
          "per": "1",
          "price": "0.25",
          "amount": "186.00"
        },
        {
          "kind": "correction",
          "period": "2025-03",
          "meter": "vcpu",
          "start": "2025-03-01T00:00:00Z",
          "end": "2025-04-01T00:00:00Z",
          "seconds": 691200,
          "prepaid_seconds": 0,
          "units": 48,
          "per": "4",
          "price": "0.171",
          "amount": "8.21"
        },
        {
          "kind": "correction",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-10T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": -5184000,
          "prepaid_seconds": 0,
          "units": -360,
          "per": "4",
          "price": "0.15",
          "amount": "-54.00"
        },
        {
          "kind": "correction",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 86400,
          "prepaid_seconds": 0,
          "units": 24,
          "per": "1",
          "price": "0.25",
          "amount": "6.00"
        }
      ]
    },
    {
      "account": "initech",
      "currency": "USD",
      "total": "2213.92",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-07",
          "meter": "vcpu",
          "start": "2025-07-01T00:00:00Z",
          "end": "2025-08-01T00:00:00Z",
          "seconds": 107136000,
          "prepaid_seconds": 7200000,
          "units": 6940,
          "per": "4",
          "price": "0.16",
          "amount": "1110.40"
        },
        {
          "kind": "usage",
          "period": "2025-07",
          "meter": "cluster",
          "start": "2025-07-01T00:00:00Z",
          "end": "2025-08-01T00:00:00Z",
          "seconds": 8035200,
          "prepaid_seconds": 0,
          "units": 2232,
          "per": "1",
          "price": "0.25",
          "amount": "558.00"
        },
        {
          "kind": "correction",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-04-08T00:00:00Z",
          "seconds": 1382400,
          "prepaid_seconds": 0,
          "units": 96,
          "per": "4",
          "price": "0",
          "amount": "0.00"
        },
        {
          "kind": "correction",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-08T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 7948800,
          "prepaid_seconds": 0,
          "units": 552,
          "per": "4",
          "price": "0.16",
          "amount": "88.32"
        },
        {
          "kind": "correction",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 2332800,
          "prepaid_seconds": 0,
          "units": 648,
          "per": "1",
          "price": "0.25",
          "amount": "162.00"
        },
        {
          "kind": "correction",
          "period": "2025-06",
          "meter": "vcpu",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 10368000,
          "prepaid_seconds": 0,
          "units": 720,
          "per": "4",
          "price": "0.16",
          "amount": "115.20"
        },
        {
          "kind": "correction",
          "period": "2025-06",
          "meter": "cluster",
          "start": "2025-06-01T00:00:00Z",
          "end": "2025-07-01T00:00:00Z",
          "seconds": 2592000,
          "prepaid_seconds": 0,
          "units": 720,
          "per": "1",
          "price": "0.25",
          "amount": "180.00"
        }
      ]
    }
  ],
  "exceptions": [
    {
      "kind": "late_without_price",
      "subject": "account globex",
      "id": null,
      "start": "2025-03-01T00:00:00Z",
      "end": "2025-04-01T00:00:00Z",
      "detail": "late usage is not charged: 2025-03 was closed without a cluster rate for it",
      "mend": [
        "hypershift-exporter ledger amend CLUSTER --start 2025-03-01T00:00:00Z --end 2025-04-01T00:00:00Z --account A --reason TEXT"
      ]
    },
    {
      "kind": "seen_after_end",
      "subject": "globex/declared",
      "id": "declared",
      "start": "2025-06-08T00:00:00Z",
      "end": "2025-06-09T00:00:00Z",
      "detail": "amendment 4 ended it, so it is not billed, but it has been seen since",
      "mend": [
        "hypershift-exporter ledger amend declared --start 2025-06-08T00:00:00Z --end 2025-06-09T00:00:00Z --ended --reason TEXT",
        "hypershift-exporter ledger amend declared --start 2025-06-08T00:00:00Z --ended --reason TEXT"
      ]
    }
  ],
  "max_gap_seconds": 21600,
  "prices": {
    "currency": "USD",
    "decimals": 2,
    "provider": "Example Cloud",
    "rates": [
      {
        "meter": "vcpu",
        "since": 1735689600,
        "price": "0.171",
        "per": "4"
      },
      {
        "meter": "cluster",
        "since": 1735689600,
        "price": "0.25",
        "per": "1"
      },
      {
        "meter": "vcpu",
        "since": 1744761600,
        "price": "0.2",
        "per": "4"
      },
      {
        "meter": "vcpu",
        "since": 1754827200,
        "price": "0.18",
        "per": "4"
      },
      {
        "meter": "cluster",
        "since": 1754827200,
        "price": "0.3",
        "per": "1"
      }
    ],
    "accounts": {
      "acme": {
        "prepaid_vcpu_hours": "5000",
        "rates": []
      },
      "globex": {
        "prepaid_vcpu_hours": "0",
        "rates": [
          {
            "meter": "vcpu",
            "since": 1744243200,
            "price": "0.15",
            "per": "4"
          }
        ]
      },
      "initech": {
        "prepaid_vcpu_hours": "2000",
        "rates": [
          {
            "meter": "vcpu",
            "since": 1743465600,
            "price": "0",
            "per": "4"
          },
          {
            "meter": "vcpu",
            "since": 1744070400,
            "price": "0.16",
            "per": "4"
          }
        ]
      }
    }
  },
  "closed_at": "2025-08-03T00:00:00Z",
  "accepted_gaps": "accepted"
}
','b8c3ab528aab2dc80c4900ae8d15a0dd6e8bec1ba6681c83d0e09bb5c1d57f3b');
INSERT INTO "closed_reports" VALUES('2025-07','csv','period,status,kind,account,id,namespace,name,vcpu_seconds,observed_seconds,estimated_seconds,incomplete_seconds,cluster_seconds,meter,start,end,seconds,prepaid_seconds,units,per,price,amount,currency
2025-07,closed,cluster,acme,steady,acme,steady,21427200,2678400,0,0,2678400,,,,,,,,,,
2025-07,closed,cluster,globex,reborn,globex,reborn,10713600,2678400,0,0,2678400,,,,,,,,,,
2025-07,closed,cluster,initech,moved,globex,moved,32140800,2678400,0,0,2678400,,,,,,,,,,
2025-07,closed,cluster,initech,sampled,initech,sampled,64281600,2678400,0,0,2678400,,,,,,,,,,
2025-07,closed,cluster,initech,typo,initech,typo,10713600,2678400,0,0,2678400,,,,,,,,,,
2025-07,closed,usage,acme,,,,,,,,,vcpu,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,21427200,18000000,238,4,0.2,47.60,USD
2025-07,closed,usage,acme,,,,,,,,,cluster,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2678400,0,744,1,0.25,186.00,USD
2025-07,closed,correction,acme,,,,,,,,,vcpu,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,3456000,0,240,4,0.171,41.04,USD
2025-07,closed,correction,acme,,,,,,,,,cluster,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,-172800,0,-48,1,0.25,-12.00,USD
2025-07,closed,correction,acme,,,,,,,,,vcpu,2025-04-16T00:00:00Z,2025-05-01T00:00:00Z,6393600,0,444,4,0.2,88.80,USD
2025-07,closed,correction,acme,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,432000,0,120,1,0.25,30.00,USD
2025-07,closed,usage,globex,,,,,,,,,vcpu,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,10713600,0,744,4,0.15,111.60,USD
2025-07,closed,usage,globex,,,,,,,,,cluster,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2678400,0,744,1,0.25,186.00,USD
2025-07,closed,correction,globex,,,,,,,,,vcpu,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,691200,0,48,4,0.171,8.21,USD
2025-07,closed,correction,globex,,,,,,,,,vcpu,2025-04-10T00:00:00Z,2025-05-01T00:00:00Z,-5184000,0,-360,4,0.15,-54.00,USD
2025-07,closed,correction,globex,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,86400,0,24,1,0.25,6.00,USD
2025-07,closed,usage,initech,,,,,,,,,vcpu,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,107136000,7200000,6940,4,0.16,1110.40,USD
2025-07,closed,usage,initech,,,,,,,,,cluster,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,8035200,0,2232,1,0.25,558.00,USD
2025-07,closed,correction,initech,,,,,,,,,vcpu,2025-04-01T00:00:00Z,2025-04-08T00:00:00Z,1382400,0,96,4,0,0.00,USD
2025-07,closed,correction,initech,,,,,,,,,vcpu,2025-04-08T00:00:00Z,2025-05-01T00:00:00Z,7948800,0,552,4,0.16,88.32,USD
2025-07,closed,correction,initech,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2332800,0,648,1,0.25,162.00,USD
2025-07,closed,correction,initech,,,,,,,,,vcpu,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,10368000,0,720,4,0.16,115.20,USD
2025-07,closed,correction,initech,,,,,,,,,cluster,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,2592000,0,720,1,0.25,180.00,USD
','541a219201339e48a3599119db42eca6e822cb93aa9da5ba311cb830a8b1f1d0');
INSERT INTO "closed_reports" VALUES('2025-07','focus','BillingAccountId,BillingAccountName,BillingCurrency,BillingPeriodStart,BillingPeriodEnd,InvoiceId,InvoiceIssuerName,ProviderName,PublisherName,ChargeCategory,ChargeClass,ChargeDescription,ChargeFrequency,ChargePeriodStart,ChargePeriodEnd,ServiceCategory,ServiceSubcategory,ServiceName,SkuId,SkuMeter,SkuPriceId,ConsumedQuantity,ConsumedUnit,PricingCategory,PricingQuantity,PricingUnit,ListUnitPrice,ListCost,ContractedUnitPrice,ContractedCost,EffectiveCost,BilledCost,PricingCurrency,PricingCurrencyListUnitPrice,PricingCurrencyContractedUnitPrice,PricingCurrencyEffectiveCost,SkuPriceDetails,CommitmentDiscountStatus,x_PrepaidQuantity
acme,acme,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.2-USD-per-4,5952.000000,Core-Hours,Standard,238.0,4 Core Hours,0.2,47.6,0.2,47.6,47.60,47.60,USD,0.2,0.2,47.60,,,5000.000000
acme,acme,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,744.000000,Hours,Standard,744.0,Hours,0.25,186.00,0.25,186.00,186.00,186.00,USD,0.25,0.25,186.00,,,0.000000
acme,acme,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Worker vCPUs, correction of 2025-03",Usage-Based,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,960.000000,Core-Hours,Standard,240.0,4 Core Hours,0.171,41.040,0.171,41.040,41.04,41.04,USD,0.171,0.171,41.04,,,0.000000
acme,acme,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Hosted control planes, correction of 2025-03",Usage-Based,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,-48.000000,Hours,Standard,-48.0,Hours,0.25,-12.00,0.25,-12.00,-12.00,-12.00,USD,0.25,0.25,-12.00,,,0.000000
acme,acme,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Worker vCPUs, correction of 2025-04",Usage-Based,2025-04-16T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.2-USD-per-4,1776.000000,Core-Hours,Standard,444.0,4 Core Hours,0.2,88.8,0.2,88.8,88.80,88.80,USD,0.2,0.2,88.80,,,0.000000
acme,acme,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/acme/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Hosted control planes, correction of 2025-04",Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,120.000000,Hours,Standard,120.0,Hours,0.25,30.00,0.25,30.00,30.00,30.00,USD,0.25,0.25,30.00,,,0.000000
globex,globex,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.15-USD-per-4,2976.000000,Core-Hours,Standard,744.0,4 Core Hours,0.15,111.60,0.15,111.60,111.60,111.60,USD,0.15,0.15,111.60,,,0.000000
globex,globex,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,744.000000,Hours,Standard,744.0,Hours,0.25,186.00,0.25,186.00,186.00,186.00,USD,0.25,0.25,186.00,,,0.000000
globex,globex,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Worker vCPUs, correction of 2025-03",Usage-Based,2025-03-01T00:00:00Z,2025-04-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,192.000000,Core-Hours,Standard,48.0,4 Core Hours,0.171,8.208,0.171,8.208,8.21,8.21,USD,0.171,0.171,8.21,,,0.000000
globex,globex,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Worker vCPUs, correction of 2025-04",Usage-Based,2025-04-10T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.15-USD-per-4,-1440.000000,Core-Hours,Standard,-360.0,4 Core Hours,0.15,-54.00,0.15,-54.00,-54.00,-54.00,USD,0.15,0.15,-54.00,,,0.000000
globex,globex,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/globex/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Hosted control planes, correction of 2025-04",Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,24.000000,Hours,Standard,24.0,Hours,0.25,6.00,0.25,6.00,6.00,6.00,USD,0.25,0.25,6.00,,,0.000000
initech,initech,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Worker vCPUs,Usage-Based,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.16-USD-per-4,29760.000000,Core-Hours,Standard,6940.0,4 Core Hours,0.16,1110.40,0.16,1110.40,1110.40,1110.40,USD,0.16,0.16,1110.40,,,2000.000000
initech,initech,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,,Hosted control planes,Usage-Based,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,2232.000000,Hours,Standard,2232.0,Hours,0.25,558.00,0.25,558.00,558.00,558.00,USD,0.25,0.25,558.00,,,0.000000
initech,initech,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Worker vCPUs, correction of 2025-04",Usage-Based,2025-04-01T00:00:00Z,2025-04-08T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0-USD-per-4,384.000000,Core-Hours,Standard,96.0,4 Core Hours,0.0,0.0,0.0,0.0,0.00,0.00,USD,0.0,0.0,0.00,,,0.000000
initech,initech,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Worker vCPUs, correction of 2025-04",Usage-Based,2025-04-08T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.16-USD-per-4,2208.000000,Core-Hours,Standard,552.0,4 Core Hours,0.16,88.32,0.16,88.32,88.32,88.32,USD,0.16,0.16,88.32,,,0.000000
initech,initech,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Hosted control planes, correction of 2025-04",Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,648.000000,Hours,Standard,648.0,Hours,0.25,162.00,0.25,162.00,162.00,162.00,USD,0.25,0.25,162.00,,,0.000000
initech,initech,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Worker vCPUs, correction of 2025-06",Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.16-USD-per-4,2880.000000,Core-Hours,Standard,720.0,4 Core Hours,0.16,115.20,0.16,115.20,115.20,115.20,USD,0.16,0.16,115.20,,,0.000000
initech,initech,USD,2025-07-01T00:00:00Z,2025-08-01T00:00:00Z,2025-07/initech/USD,Example Cloud,Example Cloud,Example Cloud,Usage,Correction,"Hosted control planes, correction of 2025-06",Usage-Based,2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,720.000000,Hours,Standard,720.0,Hours,0.25,180.00,0.25,180.00,180.00,180.00,USD,0.25,0.25,180.00,,,0.000000
','64aee51c267016b40f98d20200a40021177ee1f38e4c4e973d1ff992b1acca38');
CREATE TABLE closings (
	period TEXT NOT NULL, 
	lives_digest TEXT NOT NULL, 
	PRIMARY KEY (period)
);
INSERT INTO "closings" VALUES('2025-03','bc2ea38b72aa039f8c9929c8047d105956cfc5e03d4be1c2e2e914eab0f95bfb');
INSERT INTO "closings" VALUES('2025-04','83644ee62bcf6f2f12db0a4d25c120ca6dd43e4a50de2a5e98144a2e11e46e99');
INSERT INTO "closings" VALUES('2025-06','cde5c91d8630fcb7aaf190b5c31a863e65da3e00fdb7a7b3015a3039f07e06f5');
INSERT INTO "closings" VALUES('2025-07','ffa0be30656e91e81c8260d57ed660e251abe97ad5642c3a7fdcc59332bfc400');
CREATE TABLE hypershift_ledger (
	format INTEGER NOT NULL, 
	changed_since BIGINT, 
	PRIMARY KEY (format)
);
INSERT INTO "hypershift_ledger" VALUES(1,1741824000);
CREATE TABLE intervals (
	track_id INTEGER NOT NULL, 
	start_at BIGINT NOT NULL, 
	end_at BIGINT NOT NULL, 
	vcpus INTEGER NOT NULL, 
	account TEXT NOT NULL, 
	parts_id BIGINT NOT NULL, 
	PRIMARY KEY (track_id, end_at)
)
 WITHOUT ROWID

;
INSERT INTO "intervals" VALUES(1,1740787200,1741564800,8,'acme',9187573996576400730);
INSERT INTO "intervals" VALUES(1,1741572000,1745107200,16,'acme',-7820215494156913242);
INSERT INTO "intervals" VALUES(1,1745280000,1746050400,16,'acme',-3928209362372689528);
INSERT INTO "intervals" VALUES(1,1746061200,1755129600,8,'acme',9187573996576400730);
INSERT INTO "intervals" VALUES(9,1743465600,1744070400,104,'initech',8804721801905735436);
INSERT INTO "intervals" VALUES(9,1744243200,1744934400,104,'initech',8804721801905735436);
INSERT INTO "intervals" VALUES(9,1745107200,1749686400,40,'initech',-8574027403303618389);
INSERT INTO "intervals" VALUES(9,1749722400,1751414400,24,'initech',2184364947936765272);
INSERT INTO "intervals" VALUES(10,1744070400,1744243200,8,'initech',1543906621113871015);
INSERT INTO "intervals" VALUES(11,1744070400,1744243200,8,'',5716138445788391948);
INSERT INTO "intervals" VALUES(14,1744574400,1749081600,12,'globex',7938896661497279852);
INSERT INTO "intervals" VALUES(18,1743465600,1743897600,8,'globex',9187573996576400730);
INSERT INTO "intervals" VALUES(18,1744156800,1750377600,8,'globex',9187573996576400730);
CREATE TABLE objects (
	id INTEGER NOT NULL, 
	cluster_id TEXT NOT NULL, 
	uid TEXT NOT NULL, 
	management_id TEXT NOT NULL, 
	namespace TEXT NOT NULL, 
	name TEXT NOT NULL, 
	first_account TEXT NOT NULL, 
	created_at BIGINT NOT NULL, 
	deleting_at BIGINT, 
	last_seen_at BIGINT NOT NULL, 
	gone_at BIGINT, 
	PRIMARY KEY (id), 
	CONSTRAINT objects_identity UNIQUE (cluster_id, uid)
);
INSERT INTO "objects" VALUES(1,'steady','steady-1','east','acme','steady','acme',1740787200,NULL,1756771200,NULL);
INSERT INTO "objects" VALUES(2,'cut','','','acme','cut','',1742169600,NULL,1742860800,NULL);
INSERT INTO "objects" VALUES(3,'early','','','acme','early','',1741132800,NULL,1741392000,NULL);
INSERT INTO "objects" VALUES(4,'early','early-1','east','acme','early','acme',1743120000,NULL,1743811200,1743811200);
INSERT INTO "objects" VALUES(5,'again','again-1','east','globex','again','globex',1743465600,NULL,1743811200,1743811200);
INSERT INTO "objects" VALUES(6,'again','again-2','east','globex','again','globex',1744416000,NULL,1745107200,1745107200);
INSERT INTO "objects" VALUES(7,'reborn','reborn-1','east','globex','reborn','globex',1743465600,NULL,1745539200,1745539200);
INSERT INTO "objects" VALUES(8,'phoenix','phoenix-1','east','umbrella','phoenix','umbrella',1743465600,NULL,1744243200,1744243200);
INSERT INTO "objects" VALUES(9,'sampled','sampled-1','east','initech','sampled','initech',1743465600,NULL,1756771200,NULL);
INSERT INTO "objects" VALUES(10,'sampled','','','acme','sampled','',1744070400,NULL,1745107200,NULL);
INSERT INTO "objects" VALUES(11,'moved','moved-1','east','globex','moved','globex',1743465600,NULL,1744675200,1744675200);
INSERT INTO "objects" VALUES(12,'moved','moved-2','east','globex','moved','globex',1744574400,NULL,1756771200,NULL);
INSERT INTO "objects" VALUES(13,'lost','lost-1','east','hooli','lost','hooli',1743638400,NULL,1745193600,1745625600);
INSERT INTO "objects" VALUES(14,'lost','','','acme','lost','',1745193600,NULL,1745366400,NULL);
INSERT INTO "objects" VALUES(15,'left','left-1','east','initech','left','initech',1743552000,NULL,1744329600,NULL);
INSERT INTO "objects" VALUES(16,'absent','absent-1','east','globex','absent','globex',1743465600,1750377600,1750464000,1750464000);
INSERT INTO "objects" VALUES(17,'typo','typo-1','east','initech','typo','initech',1743465600,NULL,1756771200,NULL);
INSERT INTO "objects" VALUES(18,'reborn','reborn-2','east','globex','reborn','globex',1747699200,NULL,1756771200,NULL);
INSERT INTO "objects" VALUES(19,'declared','declared-1','east','globex','declared','globex',1748822400,NULL,1749340800,NULL);
INSERT INTO "objects" VALUES(20,'declared','declared-2','east','globex','declared','globex',1749945600,NULL,1750809600,1750809600);
INSERT INTO "objects" VALUES(21,'retained','','','acme','retained','',1750204800,NULL,1750982400,NULL);
INSERT INTO "objects" VALUES(22,'steady','','','acme','steady','',1745107200,NULL,1745280000,NULL);
INSERT INTO "objects" VALUES(23,'phoenix','phoenix-2','east','umbrella','phoenix','umbrella',1755648000,NULL,1756771200,NULL);
CREATE TABLE parts (
	id BIGINT NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "parts" VALUES(9187573996576400730,'[["nodepools","workers",8,"table"]]');
INSERT INTO "parts" VALUES(-7820215494156913242,'[["karpenter","",4,"claims"],["nodepools","workers",12,"table"]]');
INSERT INTO "parts" VALUES(5716138445788391948,'[]');
INSERT INTO "parts" VALUES(3570019105307366965,'[["nodepools","workers",4,"table"]]');
INSERT INTO "parts" VALUES(-3928209362372689528,'[["nodepools","workers",16,"table"]]');
INSERT INTO "parts" VALUES(8804721801905735436,'[["karpenter","",96,"claims"],["nodepools","workers",8,"table"]]');
INSERT INTO "parts" VALUES(1543906621113871015,'[["karpenter","",null,"no status"],["nodepools","workers",8,"table"]]');
INSERT INTO "parts" VALUES(3917746903164338156,'[["karpenter","",96,"claims"],["nodepools","workers",null,"table"]]');
INSERT INTO "parts" VALUES(-8574027403303618389,'[["karpenter","",32,"claims"],["nodepools","workers",8,"table"]]');
INSERT INTO "parts" VALUES(7938896661497279852,'[["nodepools","workers",12,"table"]]');
INSERT INTO "parts" VALUES(-8608175806347542867,'[["nodepools","workers",20,"table"]]');
INSERT INTO "parts" VALUES(2184364947936765272,'[["karpenter","",16,"claims"],["nodepools","workers",8,"table"]]');
INSERT INTO "parts" VALUES(-7795863465656406618,'[["nodepools","workers",0,"table"]]');
INSERT INTO "parts" VALUES(-2315485403010506122,'[["nodepools","workers",24,"table"]]');
CREATE TABLE tracks (
	id INTEGER NOT NULL, 
	object_id INTEGER NOT NULL, 
	known BOOLEAN NOT NULL, 
	paused BOOLEAN NOT NULL, 
	start_at BIGINT NOT NULL, 
	end_at BIGINT NOT NULL, 
	vcpus INTEGER NOT NULL, 
	account TEXT NOT NULL, 
	parts_id BIGINT NOT NULL, 
	sealed_until BIGINT NOT NULL, 
	writer BIGINT, 
	PRIMARY KEY (id), 
	CONSTRAINT tracks_identity UNIQUE (object_id, known, paused), 
	FOREIGN KEY(object_id) REFERENCES objects (id)
);
INSERT INTO "tracks" VALUES(1,1,1,0,1755140400,1756771200,24,'acme',-2315485403010506122,1755129600,NULL);
INSERT INTO "tracks" VALUES(2,2,1,0,1742169600,1742860800,6,'',5716138445788391948,0,NULL);
INSERT INTO "tracks" VALUES(3,3,1,0,1741132800,1741392000,4,'',5716138445788391948,0,NULL);
INSERT INTO "tracks" VALUES(4,4,1,0,1743120000,1743811200,4,'acme',3570019105307366965,0,NULL);
INSERT INTO "tracks" VALUES(5,5,1,0,1743465600,1743811200,8,'globex',9187573996576400730,0,NULL);
INSERT INTO "tracks" VALUES(6,6,1,0,1744416000,1745107200,16,'globex',-3928209362372689528,0,NULL);
INSERT INTO "tracks" VALUES(7,7,1,0,1743465600,1745539200,4,'globex',3570019105307366965,0,NULL);
INSERT INTO "tracks" VALUES(8,8,1,0,1743465600,1744243200,4,'umbrella',3570019105307366965,0,NULL);
INSERT INTO "tracks" VALUES(9,9,1,0,1751414400,1756771200,24,'initech',-2315485403010506122,1751414400,NULL);
INSERT INTO "tracks" VALUES(10,9,0,0,1744934400,1745107200,96,'initech',3917746903164338156,1744243200,NULL);
INSERT INTO "tracks" VALUES(11,10,1,0,1744934400,1745107200,16,'',5716138445788391948,1744243200,NULL);
INSERT INTO "tracks" VALUES(12,11,1,0,1743465600,1744588800,8,'globex',9187573996576400730,0,NULL);
INSERT INTO "tracks" VALUES(13,11,1,1,1744588800,1744675200,8,'globex',9187573996576400730,0,NULL);
INSERT INTO "tracks" VALUES(14,12,1,0,1749081600,1756771200,12,'initech',7938896661497279852,1749081600,NULL);
INSERT INTO "tracks" VALUES(15,13,1,0,1743638400,1745193600,20,'hooli',-8608175806347542867,0,NULL);
INSERT INTO "tracks" VALUES(16,14,1,0,1745193600,1745366400,20,'',5716138445788391948,0,NULL);
INSERT INTO "tracks" VALUES(17,15,1,0,1743552000,1744329600,4,'initech',3570019105307366965,0,NULL);
INSERT INTO "tracks" VALUES(18,16,1,0,1750377600,1750464000,0,'globex',-7795863465656406618,1750377600,NULL);
INSERT INTO "tracks" VALUES(19,17,1,0,1743465600,1756771200,4,'initech',3570019105307366965,0,NULL);
INSERT INTO "tracks" VALUES(20,18,1,0,1747699200,1756771200,4,'globex',3570019105307366965,0,NULL);
INSERT INTO "tracks" VALUES(21,19,1,0,1748822400,1749340800,8,'globex',9187573996576400730,0,NULL);
INSERT INTO "tracks" VALUES(22,20,1,0,1749945600,1750809600,8,'globex',9187573996576400730,0,NULL);
INSERT INTO "tracks" VALUES(23,21,1,0,1750204800,1750982400,10,'',5716138445788391948,0,NULL);
INSERT INTO "tracks" VALUES(24,22,1,0,1745107200,1745280000,14,'',5716138445788391948,0,NULL);
INSERT INTO "tracks" VALUES(25,23,1,0,1755648000,1756771200,4,'umbrella',3570019105307366965,0,NULL);
CREATE INDEX ix_objects_gone_at ON objects (gone_at);
COMMIT;
