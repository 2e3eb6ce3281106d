"""Writes the made-up shop's log: python dataset/example/make_shop.py"""

from pathlib import Path

import numpy as np
import pandas as pd

CUSTOMERS, PRODUCTS, DAYS, LATER_DAYS = 900, 120, 126, 14
FIRST_DAY = pd.Timestamp("2026-01-05")

generator = np.random.default_rng(0)
taste = generator.normal(size=(CUSTOMERS, 3)) @ generator.normal(size=(3, PRODUCTS)) + generator.normal(
    size=PRODUCTS
)
customers = np.repeat(np.arange(CUSTOMERS), generator.poisson(generator.gamma(2, 7, CUSTOMERS)))
minutes = generator.integers((DAYS + LATER_DAYS) * 24 * 60, size=len(customers))
# Each product is in fashion for some weeks around a day of its own.
fashion = 1.5 * np.exp(
    -(((minutes[:, None] / (24 * 60) - generator.uniform(0, DAYS + LATER_DAYS, PRODUCTS)) / 20) ** 2)
)
products = np.argmax(taste[customers] + fashion + generator.gumbel(size=fashion.shape), axis=1)
log = pd.DataFrame(
    {
        "customer": [f"c{number}" for number in customers],
        "product": [f"p{number}" for number in products],
        "time": FIRST_DAY + pd.to_timedelta(minutes, "min"),
    }
).sort_values("time", kind="stable")

is_later = log.time >= FIRST_DAY + pd.Timedelta(days=DAYS)
for name, rows in (("shop", log[~is_later]), ("shop-later", log[is_later])):
    rows.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False, date_format="%Y-%m-%d %H:%M")
