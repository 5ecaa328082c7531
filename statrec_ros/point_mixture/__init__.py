"""The point mixture of Hornegger and Niemann (1995): its density, training and search.

Section  Formula                                    Function
4        A feature's mixture; responsibilities      em.expect, pose_assignment.assign
4        The product over all features              pose_assignment.log_ratio
4        1 - p_H from the numbers of features       em.starting_background
5        The emission N(o | R mu + t, D)            density.emission
5.1      The estimate of p_l                        em.updated_weights
5.1      The estimate of mu                         em.updated_means
5.1      The step along Q's gradient for Sigma      em.updated_covariances
5.2      The gradients of log N for R and t         density.affine_gradients
5.2      The maximum over R and t                   orthographic.localization.locate
5.2      One axis in 1-D, o_i = (R)_i c + t_i       axis_search.search_axes
5.2      The axes' optima as one pose               axis_search.recombine
6.1      The number of states, and their start      initialization.seed_states
"""
