"""Small PDFs, made on the spot."""

import io

import pypdf


def pdf(pages=1, password=None, title=""):
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(595, 842)
    writer.add_metadata({"/Title": title})
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(file)
    return file.getvalue()
