//! Copies past the processor's caches, which spares it reading each line of the target first. The C library
//! does that only for single copies that are larger than its guess of the caches.
#![allow(unsafe_code)]

/// Shorter copies do not earn back the fence at their end.
#[cfg(any(target_arch = "x86_64", test))]
const WORTH_STREAMING: usize = 16 << 10;

/// Like `copy_from_slice`, for a target that will not be read soon.
pub(super) fn copy(target: &mut [u8], source: &[u8]) {
    assert_eq!(target.len(), source.len());
    #[cfg(target_arch = "x86_64")]
    if source.len() >= WORTH_STREAMING && is_x86_feature_detected!("avx") {
        // SAFETY: the processor has the feature.
        return unsafe { copy_with_avx(target, source) };
    }
    target.copy_from_slice(source);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn copy_with_avx(target: &mut [u8], source: &[u8]) {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};

    // SAFETY: any bytes are a vector, and any vector is bytes.
    let (head, vectors, tail) = unsafe { target.align_to_mut::<__m256i>() };
    let (first, rest) = source.split_at(head.len());
    let (middle, last) = rest.split_at(size_of_val(vectors));
    head.copy_from_slice(first);
    for (vector, bytes) in vectors.iter_mut().zip(middle.as_chunks::<32>().0) {
        // SAFETY: both are 32 bytes long, and the vector is aligned. It is not used again before the fence.
        unsafe { _mm256_stream_si256(vector, _mm256_loadu_si256(bytes.as_ptr().cast())) };
    }
    _mm_sfence();
    tail.copy_from_slice(last);
}

#[test]
fn every_alignment_and_length_is_copied_exactly() {
    let source = Vec::from_iter((0..2 * WORTH_STREAMING).map(|index| (index % 251) as u8));
    for (offset, len) in (0..70).map(|offset| (offset, WORTH_STREAMING + 3 * offset)) {
        let mut target = vec![255; source.len()];
        copy(&mut target[offset..][..len], &source[7..][..len]);
        assert_eq!(target[offset..][..len], source[7..][..len]);
        assert!(target[..offset].iter().chain(&target[offset + len..]).all(|&byte| byte == 255));
    }
}
