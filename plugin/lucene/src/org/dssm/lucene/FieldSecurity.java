package org.dssm.lucene;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.lucene.index.FieldInfo;
import org.apache.lucene.index.FieldInfos;
import org.apache.lucene.index.LeafReader;
import org.apache.lucene.index.LeafReaderContext;

/**
 * Tells whether a user's role hides or masks some of a model's fields. A score by the whole
 * document's vector would then give away what they say.
 */
public final class FieldSecurity {
  private FieldSecurity() {}

  /** In any segment of the shard. */
  public static boolean hidesAny(List<String> fields, SearchedShard shard) throws IOException {
    for (LeafReaderContext segment : shard.searcher().getIndexReader().leaves()) {
      if (hidesAny(fields, segment.reader(), shard.access().unwrap(segment.reader()))) {
        return true;
      }
    }
    return false;
  }

  /** Whether {@code visible}, the user's view of {@code segment}, has every field as it is. */
  public static boolean showsAll(LeafReader visible, LeafReader segment) throws IOException {
    List<String> names = new ArrayList<>();
    segment.getFieldInfos().forEach(info -> names.add(info.name));
    return visible.getFieldInfos() == segment.getFieldInfos() && !hidesAny(names, visible, segment);
  }

  /** {@code visible} is the user's view of {@code segment}. */
  static boolean hidesAny(List<String> fields, LeafReader visible, LeafReader segment)
      throws IOException {
    boolean hidesSomething = visible.getFieldInfos() != segment.getFieldInfos();
    for (String field : fields) {
      List<String> indexed = indexedAs(field, segment.getFieldInfos());
      if (indexed.isEmpty() && hidesSomething) {
        return true; // It may be in the source alone, where only a read would tell.
      }
      for (String name : indexed) {
        if (hides(name, visible, segment)) {
          return true;
        }
      }
    }
    return false;
  }

  /** Whether one of the segment's own fields is missing from the user's view, or masked. */
  static boolean hides(String name, LeafReader visible, LeafReader segment) throws IOException {
    boolean hidden = visible.getFieldInfos().fieldInfo(name) == null;
    boolean masked = segment.terms(name) != null && visible.terms(name) == null;
    return hidden || masked;
  }

  /** The field itself or, for an object, those inside it. */
  private static List<String> indexedAs(String field, FieldInfos indexed) {
    if (indexed.fieldInfo(field) != null) {
      return List.of(field);
    }
    String prefix = field + ".";
    List<String> inside = new ArrayList<>();
    for (FieldInfo info : indexed) {
      if (info.name.startsWith(prefix)) {
        inside.add(info.name);
      }
    }
    return inside;
  }
}
