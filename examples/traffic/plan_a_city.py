"""Plan a crowded grid city, moving no departure by more than an hour."""

from kineplan import report, traffic

result = traffic.plan(traffic.grid(size=8, people=1500, capacity=40), max_shift=60)
print(result)
print(result.trips.groupby("end_activity_type").trav_time.mean() / 60)
report.write(result, "planned")
