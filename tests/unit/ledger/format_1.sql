-- A ledger as format 1 wrote it. Every later release must open it, so never regenerate this file.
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
INSERT INTO "amendments" VALUES(1,'c1','vcpus',1743552000,1743638400,12,NULL,'why',1764547200);
CREATE TABLE closed_reports (
	period TEXT NOT NULL,
	format TEXT NOT NULL,
	body TEXT NOT NULL,
	checksum TEXT NOT NULL,
	PRIMARY KEY (period, format),
	FOREIGN KEY(period) REFERENCES closings (period)
);
INSERT INTO "closed_reports" VALUES('2025-04','table','2025-04: closed at 2025-12-01T00:00:00Z

Account   Cluster   vCPU-hours   Observed h   Estimated h   Incomplete h
────────────────────────────────────────────────────────────────────────
acme      acme/c1     7,676.00       718.00          2.00           0.00

Account   Item               Hours   Prepaid   Units   Unit price   Amount
──────────────────────────────────────────────────────────────────────────
acme      vCPU            7,676.00             1,919     0.171/4h   328.15
acme      control plane     720.00               720      0.25/1h   180.00
acme      total, USD                                                508.15

Total: 508.15 USD
','0a168b38f310638a311ad97f7a45cdc41800a1c4cc18f9b43e31c8db33252a4d');
INSERT INTO "closed_reports" VALUES('2025-04','json','{
  "period": "2025-04",
  "status": "closed",
  "clusters": [
    {
      "id": "c1",
      "namespace": "acme",
      "name": "c1",
      "account": "acme",
      "vcpu_seconds": 27633600,
      "observed_seconds": 2584800,
      "estimated_seconds": 7200,
      "incomplete_seconds": 0,
      "cluster_seconds": 2592000
    }
  ],
  "accounts": [
    {
      "account": "acme",
      "currency": "USD",
      "total": "508.15",
      "lines": [
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "vcpu",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
          "seconds": 27633600,
          "prepaid_seconds": 0,
          "units": 1919,
          "per": "4",
          "price": "0.171",
          "amount": "328.15"
        },
        {
          "kind": "usage",
          "period": "2025-04",
          "meter": "cluster",
          "start": "2025-04-01T00:00:00Z",
          "end": "2025-05-01T00:00:00Z",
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
  "exceptions": [],
  "max_gap_seconds": 21600,
  "prices": {
    "currency": "USD",
    "decimals": 2,
    "provider": "Example",
    "rates": [
      {
        "meter": "vcpu",
        "since": 0,
        "price": "0.171",
        "per": "4"
      },
      {
        "meter": "cluster",
        "since": 0,
        "price": "0.25",
        "per": "1"
      }
    ],
    "accounts": {}
  },
  "closed_at": "2025-12-01T00:00:00Z",
  "accepted_gaps": null
}
','0c47eed28affc5b9a3a6765e9727736ea4af7dbda70fa82fe576d77da54e76a3');
INSERT INTO "closed_reports" VALUES('2025-04','csv','period,status,kind,account,id,namespace,name,vcpu_seconds,observed_seconds,estimated_seconds,incomplete_seconds,cluster_seconds,meter,start,end,seconds,prepaid_seconds,units,per,price,amount,currency'||char(13)||'
2025-04,closed,cluster,acme,c1,acme,c1,27633600,2584800,7200,0,2592000,,,,,,,,,,'||char(13)||'
2025-04,closed,usage,acme,,,,,,,,,vcpu,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,27633600,0,1919,4,0.171,328.15,USD'||char(13)||'
2025-04,closed,usage,acme,,,,,,,,,cluster,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2592000,0,720,1,0.25,180.00,USD'||char(13)||'
','9e439e377ca1d7c097a1685a1639615da9eb0601b7d356f52d2ec4551f64c3b9');
INSERT INTO "closed_reports" VALUES('2025-04','focus','BillingAccountId,BillingAccountName,BillingCurrency,BillingPeriodStart,BillingPeriodEnd,InvoiceId,InvoiceIssuerName,ProviderName,PublisherName,ChargeCategory,ChargeClass,ChargeDescription,ChargeFrequency,ChargePeriodStart,ChargePeriodEnd,ServiceCategory,ServiceSubcategory,ServiceName,SkuId,SkuMeter,SkuPriceId,ConsumedQuantity,ConsumedUnit,PricingCategory,PricingQuantity,PricingUnit,ListUnitPrice,ListCost,ContractedUnitPrice,ContractedCost,EffectiveCost,BilledCost,PricingCurrency,PricingCurrencyListUnitPrice,PricingCurrencyContractedUnitPrice,PricingCurrencyEffectiveCost,SkuPriceDetails,CommitmentDiscountStatus,x_PrepaidQuantity'||char(13)||'
acme,acme,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/acme/USD,Example,Example,Example,Usage,,Worker vCPUs,Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,vcpu,Worker vCPUs,vcpu/0.171-USD-per-4,7676.000000,Core-Hours,Standard,1919.0,4 Core Hours,0.171,328.149,0.171,328.149,328.15,328.15,USD,0.171,0.171,328.15,,,0.000000'||char(13)||'
acme,acme,USD,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,2025-04/acme/USD,Example,Example,Example,Usage,,Hosted control planes,Usage-Based,2025-04-01T00:00:00Z,2025-05-01T00:00:00Z,Compute,Containers,HyperShift hosted clusters,cluster,Hosted control planes,cluster/0.25-USD-per-1,720.000000,Hours,Standard,720.0,Hours,0.25,180.00,0.25,180.00,180.00,180.00,USD,0.25,0.25,180.00,,,0.000000'||char(13)||'
','5301a98a76e1190d3f3a91c3ffd2649a458fed8e24a90bd95e0fe3adf8c594d0');
CREATE TABLE closings (
	period TEXT NOT NULL,
	lives_digest TEXT NOT NULL,
	PRIMARY KEY (period)
);
INSERT INTO "closings" VALUES('2025-04','96a5fbee975186e42f95ebacedcd734c88f8f30bd4956347980dcf6fb18ae21e');
CREATE TABLE hypershift_ledger (
	format INTEGER NOT NULL,
	changed_since BIGINT,
	PRIMARY KEY (format)
);
INSERT INTO "hypershift_ledger" VALUES(1,1743552000);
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
INSERT INTO "intervals" VALUES(2,1743469200,1744329600,8,'acme',9187573996576400730);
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
INSERT INTO "objects" VALUES(1,'c1','','','acme','c1','',1743465600,NULL,1743469200,NULL);
INSERT INTO "objects" VALUES(2,'c1','uid-c1','east','acme','c1','acme',1743465600,NULL,1748736000,1748736000);
CREATE TABLE parts (
	id BIGINT NOT NULL,
	document TEXT NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "parts" VALUES(5716138445788391948,'[]');
INSERT INTO "parts" VALUES(9187573996576400730,'[["nodepools","workers",8,"table"]]');
INSERT INTO "parts" VALUES(4064975905914970709,'[["karpenter","",4,"claims"],["nodepools","workers",null,"table"]]');
INSERT INTO "parts" VALUES(1133875562934318204,'[["karpenter","",4,"claims"],["nodepools","workers",8,"table"]]');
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
INSERT INTO "tracks" VALUES(1,1,1,0,1743465600,1743469200,8,'',5716138445788391948,0,NULL);
INSERT INTO "tracks" VALUES(2,2,1,0,1744333200,1748736000,12,'acme',1133875562934318204,1744329600,NULL);
INSERT INTO "tracks" VALUES(3,2,0,0,1744329600,1744333200,4,'acme',4064975905914970709,0,NULL);
CREATE INDEX ix_objects_gone_at ON objects (gone_at);
COMMIT;
