"""Relations as columns of NumPy or Arrow, with no Python object for each row. Only users of those import this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from dfx._errors import InputError
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._evaluation.words import Codec
from dfx.datalog._relations import Column
from dfx.datalog._types import NUMERIC, BaseType, Integer


def add_columns(source: Any, relation: str, columns: Sequence[Column], store: Store) -> None:
    """`source` is a matrix with a row for each row, or has arrays by name: a mapping, a record array or a table."""
    arrays = _arrays(source, relation, [column.name for column in columns])
    if len(lengths := set(map(len, arrays))) > 1:
        raise InputError(f"the columns of `{relation}` have different lengths: {', '.join(map(str, sorted(lengths)))}")
    words = []
    for column, base, codec, values in zip(columns, store.bases, store.codecs, arrays, strict=True):
        try:
            words.append(_words(values, base, codec))
        except ValueError as error:
            raise InputError(f"column `{column.name}` of `{relation}`: {error}") from None
    store.table.insert(b"".join(words), lengths.pop() if arrays else len(source))


def _arrays(source: Any, relation: str, names: list[str]) -> list[Any]:
    if isinstance(source, numpy.ndarray) and not source.dtype.names:
        if source.shape[1:] != (len(names),):
            raise InputError(f"an array for `{relation}` must have the shape (rows, {len(names)}), not {source.shape}")
        return list(source.T)
    if isinstance(source, numpy.ndarray):
        given = list(source.dtype.names or ())
    else:
        given = list(source) if isinstance(source, Mapping) else list(source.column_names)
    if missing := [name for name in names if name not in given]:
        raise InputError(f"`{relation}` needs the column `{missing[0]}`, but is given {', '.join(given) or 'none'}")
    return [source[name] for name in names]


def _words(values: Any, base: BaseType, codec: Codec) -> bytes:
    if hasattr(values, "null_count"):
        return _arrow_words(values, base, codec)
    if numpy.ma.is_masked(values):
        raise ValueError("a masked value has no counterpart in Datalog")
    if not isinstance(values, numpy.ndarray):
        return codec.pack(map(base.accept, values))
    if values.ndim != 1:
        raise ValueError(f"expected an array of one dimension, found the shape {values.shape}")
    if isinstance(base, Integer) and values.dtype.kind in "iu":
        if values.size:  # these raise if a number does not fit
            base.accept(int(values.min()))
            base.accept(int(values.max()))
        return bytes(values.astype(codec.typecode).tobytes())
    if base.kind == "float" and values.dtype.kind in "iuf":
        with numpy.errstate(over="ignore"):
            rounded = values.astype(codec.typecode)
        if (overflows := numpy.isinf(rounded) & ~numpy.isinf(values)).any():
            raise base.mismatch(values[overflows][0].item())
        return bytes(rounded.tobytes())
    if values.dtype.kind == "U":
        distinct, places = numpy.unique(values, return_inverse=True)
        return _spread(distinct.tolist(), places, base, codec)
    return codec.pack(map(base.accept, values.tolist()))


def _arrow_words(values: Any, base: BaseType, codec: Codec) -> bytes:
    if base.kind not in (*NUMERIC, "symbol"):
        return codec.pack(map(base.accept, values.to_pylist()))
    if values.null_count:
        raise ValueError("a null has no counterpart in Datalog")
    if hasattr(values, "combine_chunks"):
        values = values.combine_chunks()
    if base.kind in NUMERIC:
        return _words(values.to_numpy(zero_copy_only=False), base, codec)
    try:
        encoded = values.dictionary_encode()
    except NotImplementedError:
        raise ValueError(f"expected strings, found {values.type}") from None
    return _spread(encoded.dictionary.to_pylist(), encoded.indices.to_numpy(), base, codec)


def _spread(distinct: list[Any], places: Any, base: BaseType, codec: Codec) -> bytes:
    """The words of `distinct[places]`, with each distinct value converted once."""
    return bytes(numpy.frombuffer(codec.pack(map(base.accept, distinct)), codec.typecode)[places].tobytes())


def to_numpy(columns: Sequence[Column], store: Store) -> dict[str, Any]:
    """Numbers keep their width. Any other column is an array of objects, in which equal cells share one object."""
    arrays = {}
    for column, base, codec, words in zip(columns, store.bases, store.codecs, _sorted_words(store), strict=True):
        if base.kind in NUMERIC:
            arrays[column.name] = words.view(codec.typecode)
        else:
            cells, places = _distinct(words, codec)
            arrays[column.name] = numpy.fromiter(map(base.publish, cells), object, len(cells))[places]
    return arrays


def to_arrow(columns: Sequence[Column], store: Store) -> Any:
    """Numbers keep their width. Any other column is a dictionary of strings, as a file would have them."""
    import pyarrow

    arrays = {}
    for column, base, codec, words in zip(columns, store.bases, store.codecs, _sorted_words(store), strict=True):
        if base.kind in NUMERIC:
            arrays[column.name] = pyarrow.array(words.view(codec.typecode))
            continue
        cells, places = _distinct(words, codec)
        texts = [base.format(cell).encode(errors="surrogateescape") for cell in cells]
        try:
            strings = pyarrow.array(texts, pyarrow.binary()).cast(pyarrow.string())
        except pyarrow.ArrowInvalid:
            raise InputError(f"column `{column.name}` has a symbol that is not UTF-8, as Arrow's strings are") from None
        arrays[column.name] = pyarrow.DictionaryArray.from_arrays(places.astype("int32"), strings)
    return pyarrow.table(arrays)


def _sorted_words(store: Store) -> list[Any]:
    words, arity = numpy.frombuffer(store.table.gather(store.order()), store.runtime.engine.typecode), len(store.bases)
    return [words[number::arity].copy() for number in range(arity)]


def _distinct(words: Any, codec: Codec) -> tuple[list[Any], Any]:
    """The distinct cells of a column, and the place of each row's among them."""
    distinct, places = numpy.unique(words, return_inverse=True)
    return codec.unpack(distinct.tobytes()), places
