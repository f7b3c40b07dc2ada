
V
x0Placeholder*
dtype0*6
shape-:+ÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿÿ

SoftmaxSoftmaxx0*
T0
 
y0IdentitySoftmax*
T0"ª