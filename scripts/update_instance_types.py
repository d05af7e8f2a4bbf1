"""Regenerate the table of EC2 instance sizes that ships in the package.

    aws ec2 describe-instance-types --region us-east-1 --output json > us-east-1.json
    .venv/bin/python scripts/update_instance_types.py us-east-1.json [MORE.json ...]

No region offers every type and AWS stops listing retired ones, so types already in the table are kept.
Each entry holds vCPUs, MiB of memory and thousandths of a GPU.
"""

import argparse
import json
from pathlib import Path

from exporter.model.machines import Size
from exporter.sources.services.ec2 import described_size

TABLE = Path(__file__).parent.parent / "exporter" / "sources" / "services" / "instance_types.json"


def read_sizes(path: Path) -> dict[str, Size]:
    described = json.loads(path.read_bytes())["InstanceTypes"]
    return {entry["InstanceType"]: described_size(entry) for entry in described}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "files", nargs="+", type=Path, help="JSON output of `aws ec2 describe-instance-types`"
    )
    parser.add_argument("--table", type=Path, default=TABLE, help="the table to update")
    arguments = parser.parse_args()

    sizes = json.loads(arguments.table.read_bytes()) if arguments.table.exists() else {}
    for path in arguments.files:
        try:
            sizes |= read_sizes(path)
        except (OSError, ValueError, LookupError, TypeError) as error:
            parser.error(f"{path} is not JSON from `aws ec2 describe-instance-types`: {error!r}")
    lines = [f"{json.dumps(name)}: {json.dumps(size)}" for name, size in sorted(sizes.items())]
    arguments.table.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"{len(sizes)} instance types in {arguments.table}")


if __name__ == "__main__":
    main()
