# A price in place of a yes or a no. The table is invented: see scripts/example_tables.py.
title: Motor premiums
data: pricing.csv
groups: [origin, sex]
model_version: illustration

amount: premium        # what the model gives
actual: claims_cost    # its true value; without it, only the mean is judged
adverse: true          # a higher amount harms the person

# A mean's limit is written 5%, 0.2 sd or 50 units, and an error's is a ratio.
targets: {mean: 5%, mean_error: 0.2 sd, mae: 1.25, rmse: 1.25}

features: [mileage, car_age, district]   # searched for a stand-in for the attributes
controls: [mileage, car_age]             # legitimate reasons for a higher price

annual_volume: 40000
names: {premium: premium, claims_cost: the cost of claims, local: local drivers, migrant: migrant drivers}
nouns: {people: drivers, unit: euros}
