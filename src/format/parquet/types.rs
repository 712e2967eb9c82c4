//! The types that are written otherwise than `arrow-json` would write them.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::{
    Date32Type, Date64Type, TimestampMicrosecondType, TimestampMillisecondType,
    TimestampNanosecondType, TimestampSecondType,
};
use arrow_array::{Array, MapArray};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef, TimeUnit};
use base64::Engine;
use chrono::{DateTime, Datelike, NaiveDateTime, Offset, TimeZone};

use crate::format::escape;

const DAY: i64 = 86_400;
/// The calendar repeats after 400 years, which is this many seconds.
const CYCLE: i64 = 146_097 * DAY;

pub fn options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Types))
}

pub fn write(encoder: &mut NullableEncoder, row: usize, out: &mut Vec<u8>) {
    if encoder.is_null(row) { out.extend_from_slice(b"null") } else { encoder.encode(row, out) }
}

struct With<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for With<F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out);
    }
}

fn with<'a>(encode: impl FnMut(usize, &mut Vec<u8>) + 'a) -> Box<dyn Encoder + 'a> {
    Box::new(With(encode))
}

fn binary<'a>(value: impl Fn(usize) -> &'a [u8] + 'a) -> Box<dyn Encoder + 'a> {
    let mut text = String::new();
    with(move |row, out| {
        text.clear();
        base64::engine::general_purpose::STANDARD.encode_string(value(row), &mut text);
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    })
}

/// A time as one that chrono can hold, and the years to add to that. Databases write years far
/// beyond its range to mean "never".
fn civil(seconds: i64, nanos: u32) -> (NaiveDateTime, i64) {
    let cycles = if seconds.unsigned_abs() > 100 * CYCLE as u64 { seconds / CYCLE } else { 0 };
    let time = DateTime::from_timestamp(seconds - cycles * CYCLE, nanos).unwrap_or_default();
    (time.naive_utc(), cycles * 400)
}

/// Opens a string with the date.
fn date(time: NaiveDateTime, more_years: i64, out: &mut Vec<u8>) {
    let (month, day) = (time.month(), time.day());
    match i64::from(time.year()) + more_years {
        year @ 0..=9999 => write!(out, "\"{year:04}-{month:02}-{day:02}").ok(),
        year => write!(out, "\"{year:+05}-{month:02}-{day:02}").ok(),
    };
}

fn dates<'a>(seconds: impl Fn(usize) -> i64 + 'a) -> Box<dyn Encoder + 'a> {
    with(move |row, out| {
        let (time, more_years) = civil(seconds(row), 0);
        date(time, more_years, out);
        out.push(b'"');
    })
}

fn timestamps(array: &dyn Array, unit: TimeUnit, zone: Option<Tz>) -> Box<dyn Encoder + '_> {
    let (values, per_second) = match unit {
        TimeUnit::Second => (array.as_primitive::<TimestampSecondType>().values(), 1),
        TimeUnit::Millisecond => (array.as_primitive::<TimestampMillisecondType>().values(), 1_000),
        TimeUnit::Microsecond => {
            (array.as_primitive::<TimestampMicrosecondType>().values(), 1_000_000)
        }
        TimeUnit::Nanosecond => {
            (array.as_primitive::<TimestampNanosecondType>().values(), 1_000_000_000)
        }
    };
    with(move |row, out| {
        let nanos = values[row].rem_euclid(per_second) * (1_000_000_000 / per_second);
        let (utc, more_years) = civil(values[row].div_euclid(per_second), nanos as u32);
        let offset = zone.map(|zone| zone.offset_from_utc_datetime(&utc).fix());
        let local = offset.map_or(utc, |offset| utc + offset);
        date(local, more_years, out);
        match offset {
            None => write!(out, "T{}\"", local.time()).ok(),
            Some(offset) if offset.local_minus_utc() == 0 => {
                write!(out, "T{}Z\"", local.time()).ok()
            }
            Some(offset) => write!(out, "T{}{offset}\"", local.time()).ok(),
        };
    })
}

/// A map is an object, and a key that is not a string becomes one that holds its JSON.
fn maps<'a>(
    field: &'a FieldRef,
    array: &'a MapArray,
    options: &'a EncoderOptions,
) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let mut keys = make_encoder(field, array.keys(), options)?;
    let mut values = make_encoder(field, array.values(), options)?;
    let (offsets, mut key) = (array.value_offsets(), Vec::new());
    Ok(with(move |row, out| {
        out.push(b'{');
        for (nth, entry) in (offsets[row] as usize..offsets[row + 1] as usize).enumerate() {
            out.extend((nth > 0).then_some(b','));
            key.clear();
            write(&mut keys, entry, &mut key);
            if key.starts_with(b"\"") {
                out.extend_from_slice(&key)
            } else {
                escape::string(&key, out)
            }
            out.push(b':');
            write(&mut values, entry, out);
        }
        out.push(b'}');
    }))
}

#[derive(Debug)]
struct Types;

impl EncoderFactory for Types {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder = match array.data_type() {
            DataType::Utf8View => {
                let array = array.as_string_view();
                with(|row, out| escape::string(array.value(row).as_bytes(), out))
            }
            DataType::Binary => binary(|row| array.as_binary::<i32>().value(row)),
            DataType::LargeBinary => binary(|row| array.as_binary::<i64>().value(row)),
            DataType::BinaryView => binary(|row| array.as_binary_view().value(row)),
            DataType::FixedSizeBinary(_) => binary(|row| array.as_fixed_size_binary().value(row)),
            DataType::Date32 => {
                dates(|row| i64::from(array.as_primitive::<Date32Type>().value(row)) * DAY)
            }
            DataType::Date64 => {
                dates(|row| array.as_primitive::<Date64Type>().value(row).div_euclid(1000))
            }
            DataType::Timestamp(unit, zone) => {
                timestamps(array, *unit, zone.as_deref().map(str::parse).transpose()?)
            }
            DataType::Map(..) => maps(field, array.as_map(), options)?,
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}
