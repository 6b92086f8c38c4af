package org.dssm.core.model;

/**
 * What a hit's vector tells of it. Every signal but the cosine runs from 0 to 1.
 *
 * @param coverage the share of the query's letter trigrams that the document has
 * @param clicks how strongly users chose the document for this very query
 * @param popularity how often users chose it for any query
 * @param exact 1 if the query is the document's whole title, and has no clicks of its own
 */
public record Signals(float cosine, float coverage, float clicks, float popularity, float exact) {}
