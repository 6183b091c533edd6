//! The bytes of a file: a prefix, a JSON document, raw arrays and a checksum.
//!
//! docs/saving.md defines the format. No size is believed until the file is known to be that long.

use std::io::{self, Read, Write};

use crc32fast::Hasher;
use serde_json::value::RawValue;

use super::document::{self, Decoder, Document, Header};
use super::value::{Array, Dtype, Elements, Value, with_dtypes};
use super::version::{self, VERSION};
use crate::error::{ensure, invalid};
use crate::run::Run;
use crate::{Error, Result, memory};

const MAGIC: &[u8; 8] = b"\x89FCLUST\n";
/// The magic bytes, the version, the length of the file and the length of the document.
const PREFIX_BYTES: u64 = 28;
const CHECKSUM_BYTES: u64 = 4;
const BLOCK_BYTES: usize = 1 << 18;
const MAX_AXES: usize = 8;
/// An array without elements takes no bytes, so the file's length does not bound its other axes.
const WIDEST_EMPTY_ARRAY: f64 = (1u64 << 31) as f64;
/// About the memory that a value of the document takes, and an object besides.
const BYTES_PER_VALUE: f64 = 96.0;
const BYTES_PER_OBJECT: f64 = 512.0;

/// Why a file gave no model.
pub(crate) enum Fault {
    Io(io::Error),
    /// Completes a sentence that starts with the file's name.
    Unreadable(String),
    /// An [`Error::Invalid`] says how the file is damaged.
    Other(Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub(crate) fn write(value: &Value, file: &mut dyn Write) -> io::Result<()> {
    let (document, arrays) = document::encode(value)?;
    let n_bytes = |array: &&Array| {
        (array.elements.dtype().n_bytes() * array.shape.iter().product::<usize>()) as u64
    };
    let contents = document.len() as u64 + arrays.iter().map(n_bytes).sum::<u64>();
    let prefix = [
        &MAGIC[..],
        &version::oldest_for(value).to_le_bytes(),
        &(PREFIX_BYTES + contents + CHECKSUM_BYTES).to_le_bytes(),
        &(document.len() as u64).to_le_bytes(),
    ];
    let mut writer = Writer { file, checksum: Hasher::new() };
    writer.bytes(&prefix.concat())?;
    writer.bytes(&document)?;
    arrays.iter().try_for_each(|array| writer.elements(&array.elements))?;
    writer.file.write_all(&writer.checksum.finalize().to_le_bytes())
}

/// Reads a file of `length` bytes.
pub(super) fn read(file: &mut dyn Read, length: u64) -> Result<Value<'static>, Fault> {
    let mut prefix = Vec::new();
    file.take(PREFIX_BYTES.min(length)).read_to_end(&mut prefix)?;
    let document_bytes = check_prefix(&prefix, length)?;
    let left = length - PREFIX_BYTES - CHECKSUM_BYTES;
    let (checksum, run) = (Hasher::new(), Run::current());
    let mut reader = Reader { file, left, checksum, block: Vec::new(), run };
    reader.checksum.update(&prefix);
    let value = reader.contents(document_bytes);
    // An accident can look like any fault of the contents, so the checksum speaks first.
    if !matches!(value, Err(Fault::Io(_))) {
        reader.finish()?;
    }
    value
}

/// The length of the document.
fn check_prefix(prefix: &[u8], actual: u64) -> Result<u64, Fault> {
    let refuse = |reason: String| Err(Fault::Unreadable(reason));
    if prefix.is_empty() {
        return refuse("is empty".into());
    }
    if !prefix.iter().zip(MAGIC).all(|(byte, expected)| byte == expected) {
        return refuse("is not a file saved by fast_cluster".into());
    }
    if prefix.len() < PREFIX_BYTES as usize {
        return refuse(format!("is truncated: it ends after {} bytes", prefix.len()));
    }
    let [version, length, document_bytes] = [8..12, 12..20, 20..28]
        .map(|bytes| prefix[bytes].iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)));
    if version > VERSION.into() {
        return refuse(format!(
            "has format version {version}, which is newer than the version {VERSION} that this \
             fast_cluster reads: upgrade fast_cluster"
        ));
    }
    if actual < length {
        return refuse(format!("is truncated: it has {actual} of its {length} bytes"));
    }
    ensure!(
        actual == length && length >= PREFIX_BYTES + CHECKSUM_BYTES && version > 0,
        "it has {actual} bytes, but declares {length} and version {version}"
    );
    Ok(document_bytes)
}

struct Writer<'f> {
    file: &'f mut dyn Write,
    checksum: Hasher,
}

impl Writer<'_> {
    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.file.write_all(bytes)
    }

    fn slice<T: LittleEndian<N>, const N: usize>(&mut self, elements: &[T]) -> io::Result<()> {
        let mut block = Vec::new();
        elements.chunks(BLOCK_BYTES / N).try_for_each(|part| {
            block.clear();
            block.extend(part.iter().map(|element| element.to_bytes()));
            self.bytes(block.as_flattened())
        })
    }
}

struct Reader<'f> {
    file: &'f mut dyn Read,
    /// The bytes from here to the checksum.
    left: u64,
    checksum: Hasher,
    block: Vec<u8>,
    run: Run,
}

impl Reader<'_> {
    fn contents(&mut self, document_bytes: u64) -> Result<Value<'static>, Fault> {
        ensure!(document_bytes <= self.left, "its document is longer than the file");
        memory::require(self.left as f64, "loading the file")?;
        let json = String::from_utf8(self.vector(document_bytes as usize)?)
            .map_err(|_| invalid!("its document is not UTF-8"))?;
        let count = |mark| json.bytes().filter(|&byte| byte == mark).count() as f64;
        let n_values = count(b',') + count(b'[');
        let tree = BYTES_PER_VALUE * n_values + BYTES_PER_OBJECT * count(b'{');
        memory::require(self.left as f64 + tree, "loading the file")?;
        let Document::<&RawValue> { value, arrays: headers } = document::parse(&json)?;
        self.check_sizes(&headers)?;
        let mut arrays = Vec::new();
        for Header { dtype, shape } in headers {
            let elements = self.elements(dtype, shape.iter().product())?;
            arrays.push(Some(Array { shape, elements }));
        }
        Ok(Decoder(arrays).value(value, 0)?)
    }

    /// Sizes are floats here, which cannot overflow and are exact for any real file.
    fn check_sizes(&self, headers: &[Header]) -> Result<()> {
        let mut n_bytes = 0.0;
        for Header { dtype, shape } in headers {
            let places: f64 = shape.iter().map(|&axis| axis.max(1) as f64).product();
            let is_empty = shape.contains(&0);
            ensure!(
                shape.len() <= MAX_AXES
                    && shape
                        .first()
                        .is_none_or(|&n_rows| n_rows as u64 <= self.left + PREFIX_BYTES)
                    && (!is_empty || places <= WIDEST_EMPTY_ARRAY),
                "an array has shape {shape:?}"
            );
            n_bytes += if is_empty { 0.0 } else { places * dtype.n_bytes() as f64 };
        }
        ensure!(n_bytes == self.left as f64, "its arrays do not fill the file");
        Ok(())
    }

    fn next_block(&mut self, most: u64) -> Result<&[u8], Fault> {
        self.run.check()?;
        self.block.resize(most.min(BLOCK_BYTES as u64) as usize, 0);
        self.file.read_exact(&mut self.block).map_err(Self::interrupted)?;
        self.checksum.update(&self.block);
        self.left -= self.block.len() as u64;
        Ok(&self.block)
    }

    fn interrupted(error: io::Error) -> Fault {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Fault::Unreadable("changed while it was read".into()),
            _ => error.into(),
        }
    }

    fn vector<T: LittleEndian<N>, const N: usize>(&mut self, len: usize) -> Result<Vec<T>, Fault> {
        let mut elements = Vec::with_capacity(len);
        while elements.len() < len {
            let block = self.next_block(((len - elements.len()) * N) as u64)?;
            ensure!(T::allows(block), "a boolean is neither 0 nor 1");
            elements.extend(block.as_chunks().0.iter().map(|&bytes| T::from_bytes(bytes)));
        }
        Ok(elements)
    }

    fn finish(mut self) -> Result<(), Fault> {
        while self.left > 0 {
            self.next_block(self.left)?;
        }
        let mut stored = [0; CHECKSUM_BYTES as usize];
        self.file.read_exact(&mut stored).map_err(Self::interrupted)?;
        ensure!(stored == self.checksum.finalize().to_le_bytes(), "its checksum does not match");
        Ok(())
    }
}

/// An element as `N` bytes of a file.
trait LittleEndian<const N: usize>: Copy {
    fn to_bytes(self) -> [u8; N];
    fn from_bytes(bytes: [u8; N]) -> Self;
    fn allows(_: &[u8]) -> bool {
        true
    }
}

impl LittleEndian<1> for bool {
    fn to_bytes(self) -> [u8; 1] {
        [self.into()]
    }

    fn from_bytes([byte]: [u8; 1]) -> Self {
        byte != 0
    }

    fn allows(bytes: &[u8]) -> bool {
        bytes.iter().fold(0, |bits, byte| bits | byte) <= 1
    }
}

macro_rules! little_endian {
    ($($type:ty),*) => {$(
        impl LittleEndian<{ size_of::<$type>() }> for $type {
            fn to_bytes(self) -> [u8; size_of::<$type>()] {
                self.to_le_bytes()
            }

            fn from_bytes(bytes: [u8; size_of::<$type>()]) -> Self {
                Self::from_le_bytes(bytes)
            }
        }
    )*};
}
little_endian!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! of_any_dtype {
    ($($variant:ident $type:ident $name:literal),*) => {
        impl Writer<'_> {
            fn elements(&mut self, elements: &Elements) -> io::Result<()> {
                match elements { $(Elements::$variant(elements) => self.slice(elements)),* }
            }
        }

        impl Reader<'_> {
            fn elements(&mut self, dtype: Dtype, len: usize) -> Result<Elements<'static>, Fault> {
                Ok(match dtype {
                    $(Dtype::$variant => Elements::$variant(self.vector::<$type, _>(len)?.into())),*
                })
            }
        }
    };
}
with_dtypes!(of_any_dtype);
