//! Writing JSON strings, which is most of the work of turning rows into records.

/// The top bit of the first byte of `word` that is a control, a quote or a backslash, if any is,
/// and perhaps of later ones.
fn special(word: u64) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    (below(word, 0x20) | equal(b'"') | equal(b'\\')) & (ONES << 7)
}

/// How many of the first bytes stand for themselves in a JSON string, looking at eight at a time.
pub fn ordinary(text: &[u8]) -> usize {
    let (words, rest) = text.as_chunks();
    for (at, &word) in words.iter().enumerate() {
        let found = special(u64::from_le_bytes(word));
        if found != 0 {
            return at * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
}

/// Appends UTF-8 as a JSON string.
pub fn string(mut text: &[u8], out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    out.reserve(text.len() + 2);
    out.push(b'"');
    loop {
        let (run, rest) = text.split_at(ordinary(text));
        out.extend_from_slice(run);
        let Some((&byte, rest)) = rest.split_first() else { break };
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            0x08 => out.extend_from_slice(b"\\b"),
            0x0c => out.extend_from_slice(b"\\f"),
            _ => {
                out.extend_from_slice(b"\\u00");
                out.extend([byte >> 4, byte & 15].map(|digit| HEX[usize::from(digit)]));
            }
        }
        text = rest;
    }
    out.push(b'"');
}

/// What comes before the value of an object's `nth` key: `"name":` or `,"name":`.
pub fn key(nth: usize, name: &str) -> Vec<u8> {
    let mut key = if nth == 0 { Vec::new() } else { vec![b','] };
    string(name.as_bytes(), &mut key);
    key.push(b':');
    key
}

#[cfg(test)]
mod tests {
    #[test]
    fn strings_are_written_as_serde_writes_them() {
        let mut random = fastrand::Rng::with_seed(1);
        for len in 0..2000 {
            let text: String = (0..len % 40).map(|_| random.char('\0'..'\u{120}')).collect();
            let mut out = Vec::new();
            super::string(text.as_bytes(), &mut out);
            assert_eq!(out, serde_json::to_vec(&text).unwrap());
        }
    }
}
