"""`driftwire demo`: real model outputs that drift and recover.

`sample.npz` holds outputs for images of Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf (2017;
copyright Zalando SE, MIT licence). `logits` come from a small CNN trained on seven of its classes, and
`drifted_logits` from the same CNN on other images, turned by 20 degrees. `actuals` and `drifted_actuals` are
the data set's own labels. `alignments` are cosines of an image and its caption under
google/siglip-base-patch16-224 (Apache 2.0), and `drifted_alignments` those of a wrong caption.
"""
