//! Plain data as bytes, sealed so that a damaged message or one of another version is refused.

use crate::Result;
use crate::error::invalid;

pub(super) trait Wire: Sized {
    fn write(&self, out: &mut Vec<u8>);

    fn read(bytes: &mut &[u8]) -> Option<Self>;
}

/// The message for a value.
pub(super) fn seal(value: &impl Wire) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.write(&mut bytes);
    checksum(&bytes).write(&mut bytes);
    bytes
}

/// The value in a message, and the message's checksum.
pub(super) fn unseal<T: Wire>(message: &[u8]) -> Result<(T, u64)> {
    let open = || {
        let (mut bytes, sum) = message.split_last_chunk()?;
        let sum = Some(u64::from_le_bytes(*sum)).filter(|&sum| sum == checksum(bytes))?;
        Some((T::read(&mut bytes)?, sum)).filter(|_| bytes.is_empty())
    };
    open().ok_or_else(|| {
        invalid!("a message is damaged, or the workers run another version of fast_cluster")
    })
}

fn checksum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let singles = env!("CARGO_PKG_VERSION").as_bytes().iter().chain(rest).map(|&byte| byte.into());
    let mix =
        |sum: u64, word: u64| (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    words.iter().map(|&word| u64::from_le_bytes(word)).fold(singles.fold(1, mix), mix)
}

macro_rules! wire_numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            fn write(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                let (own, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some(Self::from_le_bytes(*own))
            }
        }
    )*};
}
wire_numbers!(u32, u64, f64);

impl Wire for usize {
    fn write(&self, out: &mut Vec<u8>) {
        (*self as u64).write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        u64::read(bytes)?.try_into().ok()
    }
}

impl Wire for bool {
    fn write(&self, out: &mut Vec<u8>) {
        u32::from(*self).write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some(u32::read(bytes)? != 0)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        self.iter().for_each(|value| value.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        if bool::read(bytes)? { T::read(bytes).map(Some) } else { Some(None) }
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.len().write(out);
        out.reserve(size_of_val(&self[..]));
        self.iter().for_each(|value| value.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        (0..usize::read(bytes)?).map(|_| T::read(bytes)).collect()
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::read(bytes)?, B::read(bytes)?))
    }
}

/// Implements [`Wire`] for a struct by its fields.
macro_rules! wire_struct {
    ($name:ident { $($field:ident),* }) => {
        impl $crate::distributed::wire::Wire for $name {
            fn write(&self, out: &mut Vec<u8>) {
                $($crate::distributed::wire::Wire::write(&self.$field, out);)*
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::distributed::wire::Wire::read(bytes)?),* })
            }
        }
    };
}

/// Implements [`Wire`] for an enum. Each variant has a tag, and binds each field to a name.
macro_rules! wire_enum {
    ($name:ident { $($tag:literal: $variant:ident { $($field:tt: $value:ident),* }),* $(,)? }) => {
        impl $crate::distributed::wire::Wire for $name {
            fn write(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant { $($field: $value),* } => {
                        <u32 as $crate::distributed::wire::Wire>::write(&$tag, out);
                        $($crate::distributed::wire::Wire::write($value, out);)*
                    })*
                }
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                match <u32 as $crate::distributed::wire::Wire>::read(bytes)? {
                    $($tag => Some(Self::$variant {
                        $($field: $crate::distributed::wire::Wire::read(bytes)?),*
                    }),)*
                    _ => None,
                }
            }
        }
    };
}

pub(super) use {wire_enum, wire_struct};
