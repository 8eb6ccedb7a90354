"""Twenty laws from outside physics, written after the search was tuned, for the protocol of laws.py.

Each has 9 to 25 nodes. Tuning on them would spend them: write new ones after doing so.
"""

import pandas as pd

# A formula, and name:low:high for each of its inputs.
_LAWS = {
    "mdrd": ("175*creatinine**-1.154*age**-0.203", "creatinine:0.6:2 age:20:90"),
    "mifflin": (
        "(10*mass + 6.25*height - 5*age)*activity",
        "mass:50:110 height:150:195 age:20:80 activity:1.2:1.9",
    ),
    "alveolar gas": (
        "oxygen*(air - 47) - carbon/ratio",
        "oxygen:0.21:0.3 air:600:770 carbon:25:60 ratio:0.7:1",
    ),
    "fick": ("uptake/(13.4*blood*(artery - vein))", "uptake:180:320 blood:9:16 artery:0.9:1 vein:0.55:0.8"),
    "bateman": ("dose*up/(up - down)*(exp(-down*t) - exp(-up*t))", "dose:1:5 up:0.8:2 down:0.05:0.5 t:0.5:8"),
    "penman": (
        "(slope*sun + 59*wind*dry/(heat + 273))/(slope + 0.066*(1 + 0.34*wind))",
        "slope:0.08:0.25 sun:2:7 wind:0.5:5 dry:0.3:2.5 heat:10:35",
    ),
    "holling": ("attack*prey/(1 + attack*handling*prey)", "attack:0.2:2 prey:1:10 handling:0.1:0.6"),
    "ricker": ("stock*exp(rate*(1 - stock/capacity))", "stock:1:10 rate:0.5:2 capacity:3:10"),
    "lotka": (
        "growth*prey - loss*prey*hunters/(prey + half)",
        "growth:0.5:2 prey:1:9 loss:0.5:2 hunters:1:9 half:1:5",
    ),
    "bertalanffy": ("limit*(1 - exp(-rate*(age + lead)))", "limit:40:90 rate:0.1:0.5 age:1:8 lead:0:2"),
    "wacc": (
        "(equity*owed + debt*rate*(1 - tax))/(equity + debt)",
        "equity:1:9 owed:6:14 debt:1:9 rate:3:9 tax:0.1:0.4",
    ),
    "gordon": ("paid*(1 + growth)/(rate - growth)", "paid:1:5 growth:0:0.05 rate:0.07:0.14"),
    "break-even": (
        "fixed/(price - cost) - sold*days",
        "fixed:100:900 price:12:20 cost:4:10 sold:1:5 days:5:30",
    ),
    "kingman": ("load/(1 - load)*(a**2 + s**2)*time", "load:0.3:0.9 a:0.3:1.5 s:0.3:1.5 time:1:5"),
    "amdahl": ("clock/(1 - share + share/cores)", "clock:2:4 share:0.5:0.98 cores:2:32"),
    "van deemter": ("eddy + spread/speed + lag*speed", "eddy:0.5:2 spread:1:6 speed:0.5:5 lag:0.1:1"),
    "curve number": ("(rain - 0.2*soil)**2/(rain + 0.8*soil)", "rain:40:150 soil:20:180"),
    "stopping": (
        "speed*delay + speed**2/(19.6*(grip + grade))",
        "speed:10:35 delay:0.7:2.5 grip:0.3:0.9 grade:-0.1:0.1",
    ),
    "sabine": (
        "0.161*volume/(area*soft + 4*air*volume)",
        "volume:200:5000 area:200:2000 soft:0.05:0.4 air:0.001:0.01",
    ),
    "welch": ("(a - b)/sqrt(s**2/n + t**2/m)", "a:4:8 b:2:5 s:1:3 n:8:40 t:1:3 m:8:40"),
}
LAWS = pd.DataFrame.from_dict(_LAWS, orient="index", columns=["formula", "ranges"])
