package org.dssm.lucene;

import java.io.IOException;
import org.apache.lucene.index.LeafReaderContext;
import org.apache.lucene.search.DoubleValues;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.Query;
import org.dssm.core.deployment.Filter;
import org.dssm.core.node.ShardKey;

/** One shard, as one search sees it. */
public interface SearchedShard {
  /** The values of one numeric field. Of a document's several, it gives the smallest. */
  interface Numbers {
    DoubleValues in(LeafReaderContext segment) throws IOException;
  }

  ShardKey key();

  IndexSearcher searcher();

  SegmentAccess access();

  /** No document has a value if the field holds no numbers here, or is hidden from the user. */
  Numbers numbers(String field);

  /** Throws if the filter doesn't fit this shard's mapping. */
  Query toQuery(Filter filter) throws IOException;
}
