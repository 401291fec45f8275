import io
import zipfile


def pairs_of(interactions):
    users, items = interactions.edge_index
    ids = interactions.user_ids[users], interactions.item_ids[items]
    return list(zip(*ids, strict=True))


def skips_of(interactions):
    sources = interactions.summary.sources
    return [(s.reason, s.rows, s.first) for source in sources for s in source.skipped]


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()
