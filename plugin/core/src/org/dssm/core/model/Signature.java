package org.dssm.core.model;

import java.util.Arrays;
import java.util.List;

/**
 * A document's letter trigrams as a Bloom filter, from which a query's coverage is read. The twin
 * of text/signature.py, which describes it.
 */
public final class Signature {
  static final int MIN_BYTES = 1 + 16;
  static final int MAX_BYTES = 1 + 512;

  private static final int PROBES = 3;
  private static final int PROBE_BITS = 15;
  private static final int MAX_QUERY_TRIGRAMS = 128;
  private static final int BITS_PER_TRIGRAM = 5;
  private static final int MAX_CHANCE = 250;
  private static final int MIX = 0x01000193;
  private static final int[] SPREADS = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D};

  private Signature() {}

  /** The bits that stand for each of a query's first trigrams. Spaces divide its words. */
  public static int[] queryProbes(String words) {
    int[] probes = probes(words);
    return Arrays.copyOf(probes, Math.min(probes.length, PROBES * MAX_QUERY_TRIGRAMS));
  }

  /** The signature of a document, from the words of each of its fields. */
  public static byte[] sign(List<String> fields) {
    List<int[]> probesByField = fields.stream().map(Signature::probes).toList();
    int trigrams = probesByField.stream().mapToInt(probes -> probes.length / PROBES).sum();
    int wantedBytes = 1 + (trigrams * BITS_PER_TRIGRAM + 7) / 8;
    byte[] signature = new byte[Math.min(Math.max(wantedBytes, MIN_BYTES), MAX_BYTES)];
    int size = 8 * (signature.length - 1);
    for (int[] probes : probesByField) {
      for (int probe : probes) {
        int position = probe * size >> PROBE_BITS;
        signature[1 + (position >> 3)] |= (byte) (1 << (position & 7));
      }
    }
    long set = 0;
    for (byte bits : signature) {
      set += Integer.bitCount(bits & 0xFF);
    }
    signature[0] = (byte) Math.min(256 * set * set * set / ((long) size * size * size), MAX_CHANCE);
    return signature;
  }

  /** The share of a query's trigrams that the signature in {@code bytes[start, end)} has. */
  public static float coverage(int[] probes, byte[] bytes, int start, int end) {
    if (probes.length == 0) {
      return 0;
    }
    int size = 8 * (end - start - 1);
    int found = 0;
    for (int first = 0; first < probes.length; first += PROBES) {
      int all = 1;
      for (int i = first; i < first + PROBES; i++) {
        int position = probes[i] * size >> PROBE_BITS;
        all &= bytes[start + 1 + (position >> 3)] >> (position & 7);
      }
      found += all;
    }
    float chance = (bytes[start] & 0xFF) / 256f;
    float share = found * PROBES / (float) probes.length;
    return Math.max((share - chance) / (1 - chance), 0);
  }

  private static int[] probes(String words) {
    int[] probes = new int[PROBES * words.length()];
    int count = 0;
    int first = -1;
    int second = ' ';
    for (int at = 0; at <= words.length(); ) {
      int third = at < words.length() ? words.codePointAt(at) : ' ';
      at += Character.charCount(third);
      if (third == ' ' && second == ' ') {
        continue;
      }
      if (first >= 0) {
        int hash = (first * MIX + second) * MIX + third;
        hash ^= hash >>> 15;
        for (int spread : SPREADS) {
          probes[count++] = hash * spread >>> (32 - PROBE_BITS);
        }
      }
      first = second;
      second = third;
    }
    return Arrays.copyOf(probes, count);
  }
}
