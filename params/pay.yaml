# A payroll in which women get 7% less an hour than men like them. It is invented: see scripts/example_tables.py.
title: Equal pay audit
data: pay.csv
groups: [sex]
id: employee                     # names each person in the list of raises

amount: salary                   # basic pay, here for a year
variable_pay: bonus              # empty or zero for those who got none
hours: hours                     # paid hours in the same year
controls: [job, grade, years]    # legitimate reasons for different pay
by: [job]                        # the categories of workers

frameworks: [eu_pay_transparency, uk_gender_pay_gap]

names: {salary: salary, years: years of service}
nouns: {people: employees, unit: euros}
owners: {model: Head of reward, data: Payroll manager}
