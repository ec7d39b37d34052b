PRIOR_ART_TEXT = """\
# Prior art: csv export

Task: {task}

- Native: the csv module writes rows, but knows no invoices.
- Local: searched for export and writer; nothing.
- Open source: searched the package index for "invoice csv".

| candidate | lane | fit | licence | last push | adoption | decision |
| --- | --- | --- | --- | --- | --- | --- |
| csv | native | 30% | PSF | - | - | reject: only the quoting |

Verdict: BUILD
Reason: nothing knows our columns.
Borrow: the quoting rules.
"""


def build_source(lines):
    return "".join(f"value_{number} = {number}\n" for number in range(lines))
