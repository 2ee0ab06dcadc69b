//! Loop shapes that the compiler does not find by itself.

/// Calls `work(len)`, with a separate copy of its code for each length from 1 to 4.
///
/// In those copies the length is a constant, so loops over it are unrolled. At such lengths a
/// general loop would spend most of its time on setting up.
#[inline(always)]
pub(crate) fn specialize_short_len<R>(len: usize, work: impl FnOnce(usize) -> R) -> R {
    match len {
        1 => work(1),
        2 => work(2),
        3 => work(3),
        4 => work(4),
        _ => work(len),
    }
}

/// Calls `store(load(i))` for each `i` in `0..len`, in order, with four loads before their stores.
///
/// That is faster where the addresses of the stores depend on the data, because a processor may
/// hold a load back until the address of every earlier store is known.
#[inline(always)]
pub(crate) fn load_then_store<L>(len: usize, load: impl Fn(usize) -> L, mut store: impl FnMut(L)) {
    for start in (0..len / 4).map(|batch| 4 * batch) {
        let first = load(start);
        let second = load(start + 1);
        let third = load(start + 2);
        let fourth = load(start + 3);
        store(first);
        store(second);
        store(third);
        store(fourth);
    }
    for index in len / 4 * 4..len {
        store(load(index));
    }
}
