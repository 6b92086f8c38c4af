package org.dssm.core.node;

/** How this JVM lays objects out, so that the cache can count the heap that it takes. */
public record HeapLayout(int referenceBytes, int arrayHeaderBytes, int alignment) {
  long sizeOf(byte[] array) {
    long unaligned = (long) arrayHeaderBytes + array.length;
    return (unaligned + alignment - 1) / alignment * alignment;
  }
}
