"""Writes the made-up data of docs/examples.md into the current folder."""

import math
import random
from datetime import datetime, timedelta
from pathlib import Path

noise = random.Random(1).gauss


def write(name, header, rows):
    Path(name).parent.mkdir(exist_ok=True)
    lines = [
        ",".join(f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row) for row in rows
    ]
    Path(name).write_text("\n".join([header, *lines, ""]), encoding="utf-8")


def climate():
    weather = 0.0
    for month in range(75 * 12):
        weather = 0.6 * weather + noise(0, 0.15)
        warming, season = 0.02 * max(month / 12 - 20, 0), -8 * math.cos(month * math.tau / 12)
        yield f"{1950 + month // 12}-{month % 12 + 1:02}-15", 9 + warming + season + weather


def firms():
    economy = [noise(0, 0.1) for _ in range(12)]
    for firm in range(200):
        size, luck = noise(0, 1), 0.0
        for year, mood in enumerate(economy, 2014):
            sales, luck = 5 + size + mood + noise(0, 0.3), 0.6 * luck + noise(0, 0.1)
            yield f"firm-{firm}", year, math.exp(sales), math.exp(0.6 * sales + 0.5 * size + mood + luck)


def fleet():
    for hour in range(7 * 24):
        for freezer in range(30):
            temp = -20 + math.sin(hour * math.tau / 24) + (1.5 * hour / 168 if freezer == 17 else 0)
            probes = [85 if noise(0, 1) > 2.5 else temp + noise(0, 0.2) for _ in range(2)]
            yield datetime(2026, 3, 1) + timedelta(hours=hour), f"freezer-{freezer}", *probes


def disks(day):
    for hour in range(12 if day == 3 else 24):
        for disk, used, growth in (("data", 490, 12), ("system", 40, 0.1)):
            yield (
                f"2026-03-0{day} {hour:02}:00",
                disk,
                used + growth * (day + hour / 24 - 0.5) + noise(0, 0.1),
            )


write("climate.csv", "month,temp", climate())
write("firms.csv", "firm,year,sales,invest", firms())
write("fleet.csv", "time,freezer,probe1,probe2", fleet())
write("standards.csv", "amount,signal", ((x, 3 + 50 * x * noise(1, 0.02)) for x in (1, 3, 10, 30, 100) * 3))
for day in (1, 2, 3):
    write(f"logs/2026-03-0{day}.csv", "time,disk,used", disks(day))
