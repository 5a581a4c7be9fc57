"""The three symptoms of EPH-gestosis, from Uhler's talk: a sample that is itself MTP2."""

import cvxgrad as cg

counts = cg.datasets.eph_gestosis()
print(counts, end="\n\n")
print(cg.check_mtp2(counts), end="\n\n")

# MTP2 passes to every margin, and to every conditional table.
for name, levels in zip(counts.names, counts.levels, strict=True):
    others = [other for other in counts.names if other != name]
    ratios = [
        cg.check_mtp2(table).smallest_ratio
        for table in (counts.marginal(others), *(counts.conditional({name: k}) for k in levels))
    ]
    print(f"Odds ratio of {' and '.join(others)}: {ratios[0]:.2f} in all,", end=" ")
    print(f"{ratios[1]:.2f} without {name}, {ratios[2]:.2f} with it")

print()
print(cg.Ising().fit(counts))
print()
print(cg.compare({"Ising": cg.Ising().fit(counts), "any MTP2": cg.DiscreteMTP2().fit(counts)}))
