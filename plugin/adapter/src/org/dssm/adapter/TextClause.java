package org.dssm.adapter;

import java.io.IOException;
import org.apache.lucene.search.Query;
import org.dssm.lucene.TextClauseQuery;
import org.opensearch.core.common.io.stream.StreamInput;
import org.opensearch.core.common.io.stream.StreamOutput;
import org.opensearch.core.xcontent.XContentBuilder;
import org.opensearch.index.query.QueryShardContext;

/** {@code dssm_text}: marks the text clause's place among a team's rules. */
final class TextClause extends Bases.OfQuery<TextClause> {
  static final String NAME = "dssm_text";

  TextClause() {}

  TextClause(StreamInput in) throws IOException {
    super(in);
  }

  @Override
  protected void doWriteTo(StreamOutput out) {}

  @Override
  Query onShard(QueryShardContext context) {
    return new TextClauseQuery();
  }

  @Override
  protected void doXContent(XContentBuilder builder, Params params) throws IOException {
    builder.startObject(NAME).endObject();
  }

  @Override
  protected boolean doEquals(TextClause other) {
    return true;
  }

  @Override
  protected int doHashCode() {
    return 0;
  }

  @Override
  public String getWriteableName() {
    return NAME;
  }
}
