"""An index and some columns as an Arrow stream, since netCDF takes few of pandas' types."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa

from mixtab.storage.plain import Decoder, Encoder


def frame_to_bytes(index: pd.Index, columns: dict[str, pd.Series]) -> np.ndarray:
    """Python objects, which Arrow would refuse or change, go in as JSON."""
    arrays = [*(index.get_level_values(level) for level in range(index.nlevels)), *columns.values()]
    frame = pd.DataFrame({str(i): pd.Series(array.array, dtype=array.dtype) for i, array in enumerate(arrays)})
    encode = Encoder(as_text=True)
    objects = [name for name in frame if _holds_objects(frame[name])]
    frame = frame.assign(**{name: [json.dumps(encode(label)) for label in frame[name]] for name in objects})
    notes = {"names": encode(list(index.names)), "columns": list(columns), "json": objects}
    table, sink = pa.Table.from_pandas(frame, preserve_index=False), pa.BufferOutputStream()
    table = table.replace_schema_metadata({**table.schema.metadata, "mixtab": json.dumps(notes)})
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def frame_from_bytes(data: np.ndarray) -> pd.DataFrame:
    table = pa.ipc.open_stream(data.tobytes()).read_all()
    table.validate(full=True)
    frame, notes, decode = table.to_pandas(), json.loads(table.schema.metadata[b"mixtab"]), Decoder()
    for name in notes["json"]:
        frame[name] = pd.Series([decode(json.loads(text)) for text in frame[name]], dtype=object)
    levels = [pd.Index(frame[name], frame[name].dtype) for name in frame.columns[: len(notes["names"])]]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    frame = frame.iloc[:, len(levels) :].set_axis(notes.get("columns", []), axis=1)
    return frame.set_axis(index.set_names(decode(notes["names"])))


def _holds_objects(series: pd.Series) -> bool:
    values = series.cat.categories if isinstance(series.dtype, pd.CategoricalDtype) else series
    return pd.api.types.is_object_dtype(values.dtype)
