"""Is this experiment healthy?"""

from datetime import timedelta
from itertools import accumulate

from flask import render_template, request

from assign.services.access.roles import Permission
from assign.services.health.checks import Health, read_health
from assign_admin.presenters import charts, formats
from assign_admin.presenters.snippets import first_call
from assign_admin.web import current
from assign_admin.web.routing import Answer, Pages

CHART_DAYS = 180
CHART_GROUPS = 12

page = Pages()


@page("GET /experiments/<key>/health", Permission.READ)
def index(key: str) -> Answer:
    health = read_health(current.worker(), key, request.args.get("phase", type=int))
    experiment, total = current.experiment(key), sum(health.users.values())
    return render_template(
        "experiments/health.html",
        experiment=experiment,
        first_call=first_call,
        health=health,
        total=total,
        shortest=min(health.users, key=lambda g: health.users[g] - total * health.shares[g]),
        chart=_growth(health) if health.days else None,
        stale=sum(c.processes for c in health.clients if c.stale and c.state == "live"),
    )


def _growth(health: Health) -> charts.LineChart:
    """Each group's running total, at the end of each day."""
    arrived = {day.day: day.users for day in health.days}
    last = max(arrived)
    span = min((last - min(arrived)).days + 1, CHART_DAYS)
    dates = [last - timedelta(days) for days in range(span, -1, -1)]
    series = {}
    for group in list(health.users)[:CHART_GROUPS]:
        new = [arrived.get(date, {}).get(group, 0) for date in dates[1:]]
        series[group] = list(accumulate(new, initial=health.users[group] - sum(new)))
    return charts.line_chart(list(map(formats.short_day, dates)), series)
