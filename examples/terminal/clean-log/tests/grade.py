import json
import os
from pathlib import Path

mask = os.environ["MASK"]
lines = Path("/app/access.log").read_text().splitlines()
others = [line for line in lines if line.split()[1:2] != ["DEBUG"]]
parts = {
    "debug_deleted": bool(lines) and lines == others,
    "addresses_masked": sum(line.count(mask) for line in others) == 4 and not any("@" in line for line in lines),
    "others_kept": [line[:8] for line in others] == ["09:00:01", "09:01:10", "09:02:30", "09:03:00", "09:04:45"],
}
print(parts)
rewards = {name: int(done) for name, done in parts.items()}
rewards["reward"] = sum(parts.values()) / len(parts)
Path("/logs/verifier/reward.json").write_text(json.dumps(rewards))
