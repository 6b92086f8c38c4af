package org.dssm.lucene;

import org.apache.lucene.util.RamUsageEstimator;
import org.dssm.core.node.HeapLayout;

/** Tells the core what Lucene has found out about the JVM's objects. */
public final class HeapLayouts {
  public static final HeapLayout OF_THIS_JVM =
      new HeapLayout(
          RamUsageEstimator.NUM_BYTES_OBJECT_REF,
          RamUsageEstimator.NUM_BYTES_ARRAY_HEADER,
          RamUsageEstimator.NUM_BYTES_OBJECT_ALIGNMENT);

  private HeapLayouts() {}
}
