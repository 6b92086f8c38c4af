package org.dssm.core.model;

import java.util.List;

/**
 * All that a document's vector is made from.
 *
 * @param id null if the engine has yet to give it one
 * @param texts the text of each of the model's fields
 */
public record DocumentText(String id, List<String> texts) {
  /** A document has a vector exactly when it has text. */
  public boolean hasText() {
    return texts.stream().anyMatch(text -> !text.isEmpty());
  }
}
